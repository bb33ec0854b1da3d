package hostdata

import (
	"context"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/ident"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
)

// Why an epoch begins.
const (
	causeCreate   = "create"
	causeImport   = "import"
	causeCopy     = "copy"
	causeWake     = "wake"
	causeRecovery = "recovery"
	causeRepair   = "repair"
	causeMove     = "move"
	causeUpgrade  = "upgrade"
)

// CauseRestore is the cause of an epoch that a restore in place began.
const CauseRestore = "restore"

// origin is where the data of a new epoch came from.
type origin struct {
	from  claim.Position
	cause string
	meta  history.Meta
	// folded lists the databases whose WAL is SQLite's own.
	folded []string
	// owners has the saved owners, for a node that cannot give them to the files.
	owners hostdir.Owners
	// parent is the point whose pieces the epoch shares, if any, and known the files that are as it has them.
	parent *history.Point
	known  map[string]*history.Known
	// release ends the pin that keeps the parent's pieces until the epoch is the source. It may be nil.
	release func()
	// replaces is the source epoch as it was when the data was chosen.
	replaces uint64
	// transition is the id of the restore or the move that the epoch completes, if any.
	transition string
	// base is the epoch's first point, once it is uploaded.
	base claim.Position
}

func originOf(point *history.Point, cause string) origin {
	from := origin{from: point.Position, cause: cause, meta: point.Meta, owners: point.Owners()}
	for entry := range point.Entries() {
		if entry.Folded {
			from.folded = append(from.folded, entry.Path)
		}
	}
	return from
}

// unpin may be repeated.
func (o origin) unpin() {
	if o.release != nil {
		o.release()
	}
}

// shareWithSource makes the source's newest point the parent of an epoch whose content comes from elsewhere.
// Whatever it returns, the caller must unpin the origin.
func (d *Data) shareWithSource(ctx context.Context, from *origin, source claim.Position) (err error) {
	from.release = d.history.Pin()
	if d.damageOf(d.ref, source.Epoch) == nil {
		from.parent, err = d.history.Parent(ctx, source)
	}
	return coded(err)
}

func (o origin) live() history.Live {
	return history.Live{From: o.from, Cause: o.cause, Time: time.Now()}
}

// begin makes the folder a new epoch: a fresh number from Raft, a first round in
// the store, the commit that makes it the source, and its live record.
func (d *Data) begin(ctx context.Context, from origin) error {
	begun, err := d.upload(ctx, d.options(), from)
	if err != nil {
		return err
	}
	base := begun.Status().Position
	err = d.commit(ctx, base, from)
	from.unpin()
	if err == nil {
		// From here on the folder is a copy of the new epoch, whatever else fails.
		err = d.markInUse(base)
	}
	if err == nil {
		err = d.markLive(ctx, base.Epoch, from)
	}
	if err != nil {
		begun.Abandon()
		return err
	}
	d.replica.Store(begun)
	return nil
}

// upload saves a folder as the base of an epoch that nothing was written under.
func (d *Data) upload(ctx context.Context, opts replica.Options, from origin) (*replica.Replica, error) {
	used, err := d.lastStoredEpoch(ctx)
	if err != nil {
		return nil, coded(err)
	}
	// One number is enough, unless Raft has gone back in time.
	var epoch uint64
	for epoch <= used {
		take := state.TakeEpoch{Host: d.ref, By: d.lease.Holder, ID: ident.New()}
		after, err := d.propose(ctx, take)
		if err != nil {
			return nil, err
		}
		c, err := after.Find(d.ref)
		if err != nil {
			return nil, err
		}
		if c.AttemptID != take.ID {
			return nil, fault.New(fault.Stale, "another attempt to start an epoch of %s has begun", c.Name)
		}
		epoch = c.Attempt
	}
	defer d.transfer.Store(nil)
	if opts.Owners == nil {
		opts.Owners = from.owners
	}
	begun, err := replica.Begin(ctx, opts, replica.Start{Epoch: epoch, Meta: from.meta, Parent: from.parent, Known: from.known, Folded: from.folded})
	if err == nil {
		d.cfg.Meter.NoteData(d.ref, begun.Bytes())
		d.cfg.Meter.NoteStoreChange(d.ref, claim.Position{})
	}
	return begun, coded(err)
}

func (d *Data) commit(ctx context.Context, base claim.Position, from origin) error {
	_, err := d.propose(ctx, state.CommitEpoch{Host: d.ref, By: d.lease.Holder, Base: base, Replaces: from.replaces, Restore: from.transition})
	return err
}

func (d *Data) markLive(ctx context.Context, epoch uint64, from origin) error {
	if err := d.history.MarkLive(ctx, epoch, from.live()); err != nil {
		return coded(err)
	}
	d.timeline.EpochBegan(epoch, from.cause)
	if epoch > 1 {
		d.compact(d.ref)
	}
	return nil
}
