package custody

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/system/history"
	"torpor/internal/system/hostdir"
	"torpor/internal/system/hostlog"
	"torpor/internal/system/replica"
	"torpor/internal/system/tenure"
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
)

// Data is one host's data from the start of a wake to the record of its stop.
// One goroutine at a time may use it.
type Data struct {
	*Keeper
	ref     state.HostRef
	dir     hostdir.Dir
	history *history.History
	log     *hostlog.Log
	build   string
	config  config.Config

	// right is that of the enrollment that began this wake.
	right *tenure.Right
	// landing is set from the upload of a move's epoch until its commit.
	landing    *origin
	record     hostdir.Record
	lastStored *uint64
	provenance Provenance
	// replica and transfer are also read by Status.
	replica  atomic.Pointer[replica.Replica]
	transfer atomic.Pointer[Transfer]
}

// Data returns a host's data, to be run with the given build. It touches no file.
func (k *Keeper) Data(ref state.HostRef, log *hostlog.Log, build string, cfg config.Config) *Data {
	return &Data{
		Keeper: k, ref: ref, dir: k.dir(ref), history: k.library.History(ref.Incarnation), log: log, build: build, config: cfg,
		right: k.cfg.Tenure.Current(), provenance: FromDisk,
	}
}

// Right returns the right under which the host runs.
func (d *Data) Right() *tenure.Right { return d.right }

// Replica returns the attachment that Open made.
func (d *Data) Replica() *replica.Replica { return d.replica.Load() }

// claim returns the host's claim if this wake's enrollment may act on it.
func (d *Data) claim() (*claim.Claim, error) {
	c, err := d.cfg.Cluster.State().Find(d.ref)
	if err == nil && c.Executor() != d.right.Holder {
		err = fault.New(fault.Stale, "%s is not this node's any more", c.Name)
	}
	return c, err
}

func (d *Data) source() (claim.Position, error) {
	c, err := d.claim()
	if err != nil {
		return claim.Position{}, err
	}
	return c.Source, nil
}

func (d *Data) guard(ctx context.Context) error { return d.right.Witness(ctx, d.cfg.Store) }

func (d *Data) options() replica.Options {
	return replica.Options{
		Data: d.dir.Data(), Work: d.dir.Replica(), Build: d.build,
		Exclude: d.config.Data.Exclude, Untouched: d.config.Data.Untouched,
		Hub: d.hub, History: d.history, Guard: d.guard, Right: d.right,
		Async: d.config.Durability == config.Async, MaxWait: d.cfg.Limits.SaveWait, Observer: observer{d},
	}
}

// take reads the record of a host whose last wake is over.
func (d *Data) take() (err error) {
	if d.record, err = d.dir.Read(); err != nil {
		return err
	}
	if d.record.Proof == "" {
		return fmt.Errorf("the last wake of %s is not proven over", d.ref.Name)
	}
	d.register()
	return nil
}

// note records that the host is no longer cleanly stopped, and which epoch its
// folder is a copy of. With the zero position the folder is worth nothing.
func (d *Data) note(local claim.Position) error {
	d.record = hostdir.Record{Sequence: d.record.Sequence, Boot: d.cfg.Boot, Position: local}
	return d.dir.Write(&d.record)
}

// Steps is what a wake does around the opening of its data.
type Steps struct {
	// Mount readies the host's processes' view of the folder, and starts none.
	Mount func() error
	// Seed fills the empty folder of a host that has no data yet, and returns
	// what is to be remembered with it.
	Seed func() (history.Meta, error)
}

// Open makes the folder hold the host's newest data, and attaches replication.
// Whatever it returns, Settle must follow.
func (d *Data) Open(ctx context.Context, steps Steps) error {
	if err := d.take(); err != nil {
		return err
	}
	if err := d.right.Await(ctx); err != nil {
		return err
	}
	c, err := d.claim()
	if err != nil {
		return err
	}
	if move, landing := c.Landing(); landing {
		return d.receive(ctx, c, move, steps)
	}
	resumed, behind, err := d.resume(ctx)
	switch {
	case err != nil:
		return err
	case behind:
		return d.repair(ctx, resumed, steps.Mount)
	case resumed != nil:
		return d.attach(resumed, steps.Mount)
	}
	return d.fetch(ctx, steps)
}

// resume returns the local copy if it can be trusted, and sets it aside if not.
func (d *Data) resume(ctx context.Context) (resumed *replica.Replica, storeBehind bool, err error) {
	source, err := d.source()
	local := d.record.Position
	switch {
	case err != nil:
		return nil, false, err
	case d.record.Sequence == 0:
		return nil, false, d.setAside(ctx, "its record is missing")
	case local.Epoch == 0:
		return nil, false, nil
	case local.Epoch != source.Epoch || local.Round < source.Round:
		return nil, false, d.setAside(ctx, fmt.Sprintf("it is at point %s, and the host has reached %s", local, source))
	case d.record.Boot != d.cfg.Boot:
		var outdated string
		if outdated, storeBehind, err = d.checkAfterReboot(ctx, local); err != nil {
			return nil, false, coded(err)
		}
		if outdated != "" {
			return nil, false, d.setAside(ctx, outdated)
		}
	}
	storeBehind = storeBehind || d.damageOf(d.ref, local.Epoch) != nil
	resumed, err = replica.Resume(d.options(), local)
	if errors.Is(err, replica.ErrChanged) {
		return nil, false, d.setAside(ctx, err.Error())
	}
	return resumed, storeBehind && err == nil, err
}

// repair starts a new epoch from a local copy that is better than the store's.
func (d *Data) repair(ctx context.Context, local *replica.Replica, mount func() error) error {
	d.detach()
	local.Abandon()
	d.log.Note("the store lacks some of this host's data, so a new epoch starts from the local copy")
	at := local.Status().Position
	if err := errors.Join(d.note(at), mount()); err != nil {
		return err
	}
	return d.begin(ctx, origin{from: at, replaces: at.Epoch, cause: causeRepair, meta: local.Meta(), databases: local.Databases()})
}

// attach is the quick way to wake. Its three parts wait on different things,
// and none changes the app's data, so they run side by side.
func (d *Data) attach(resumed *replica.Replica, mount func() error) error {
	var noteErr, mountErr error
	var parts sync.WaitGroup
	parts.Go(func() { noteErr = d.note(d.record.Position) })
	if d.ownedByRoot() {
		// Mounting hands the folder to its user, and SQLite copies owners from file to file.
		mountErr = mount()
		resumed.Attach()
	} else {
		parts.Go(resumed.Attach)
		mountErr = mount()
	}
	parts.Wait()
	if noteErr != nil {
		resumed.Abandon()
		return noteErr
	}
	d.replica.Store(resumed)
	return mountErr
}

func (d *Data) ownedByRoot() bool {
	var stat unix.Stat_t
	return unix.Stat(d.dir.Data(), &stat) != nil || stat.Uid == 0
}

// fetch starts a new epoch in an empty folder. That a host has no data yet
// comes from its claim alone, never from what the store or the disk lacks.
func (d *Data) fetch(ctx context.Context, steps Steps) error {
	claimed, err := d.source()
	if err != nil {
		return err
	}
	source, err := d.liveSource(ctx, claimed)
	if err != nil {
		return coded(err)
	}
	from, err := d.fill(ctx, d.history, source, steps)
	if err != nil {
		return err
	}
	from.replaces = claimed.Epoch
	return d.begin(ctx, from)
}

// fill makes the folder anew, from the newest point of source or else by the seed.
func (d *Data) fill(ctx context.Context, past *history.History, source claim.Position, steps Steps) (from origin, err error) {
	if err := d.note(claim.Position{}); err != nil {
		return from, err
	}
	if err := emptyFolder(d.dir.Data()); err != nil {
		return from, err
	}
	if d.provenance = FromNothing; source.Epoch > 0 {
		d.provenance = FromStore
		newest := func() (*history.Point, error) { return past.Newest(ctx, source) }
		if from, err = d.download(ctx, newest, d.dir.Data(), causeWake); err != nil {
			return from, err
		}
	}
	if err = steps.Mount(); err == nil && source.Epoch == 0 {
		from.cause = causeCreate
		from.meta, err = steps.Seed()
	}
	return from, err
}
