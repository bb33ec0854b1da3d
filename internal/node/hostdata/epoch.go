package hostdata

import (
	"context"
	"fmt"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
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
	causeRestore  = "restore"
	causeRecovery = "recovery"
	causeRepair   = "repair"
	causeMove     = "move"
	causeUpgrade  = "upgrade"
)

// origin is where the data of a new epoch came from.
type origin struct {
	from  claim.Position
	cause string
	meta  history.Meta
	// folded lists the databases whose WAL is SQLite's own.
	folded []string
	// replaces is the source epoch as it was when the data was chosen.
	replaces uint64
	// transition is the id of the restore or the move that the epoch completes, if any.
	transition string
	// base is the epoch's first point, once it is uploaded.
	base claim.Position
}

func originOf(point *history.Point, cause string) origin {
	from := origin{from: point.Position, cause: cause, meta: point.Meta}
	for _, entry := range point.Entries() {
		if entry.Folded {
			from.folded = append(from.folded, entry.Path)
		}
	}
	return from
}

func (o origin) live() history.Live {
	return history.Live{From: o.from, Cause: o.cause, Time: time.Now()}
}

// download restores a point into a folder that has no saved folders yet. The point cannot expire meanwhile.
func (d *Data) download(ctx context.Context, find func() (*history.Point, error), dir, cause string) (origin, error) {
	defer d.history.Pin()()
	defer d.transfer.Store(nil)
	d.transfer.Store(&Transfer{Action: Restoring})
	point, err := find()
	if err == nil {
		err = point.Restore(ctx, dir, func(done, total int64) { d.transfer.Store(&Transfer{Action: Restoring, Done: done, Total: total}) })
	}
	if err != nil {
		return origin{}, coded(err)
	}
	return originOf(point, cause), nil
}

// begin makes the folder a new epoch: a fresh number from Raft, a full base in
// the store, the commit that makes it the source, and its live record.
func (d *Data) begin(ctx context.Context, from origin) error {
	begun, err := d.upload(ctx, d.options(), from)
	if err != nil {
		return err
	}
	base := begun.Status().Position
	err = d.commit(ctx, base, from)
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
	begun, err := replica.Begin(ctx, opts, replica.Start{Epoch: epoch, Meta: from.meta, Folded: from.folded})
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
	d.log.Note(fmt.Sprintf("epoch %d begins (%s)", epoch, from.cause))
	if epoch > 1 {
		d.compact(d.ref)
	}
	return nil
}
