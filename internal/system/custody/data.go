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
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/disk"
	"torpor/internal/system/history"
	"torpor/internal/system/hostdir"
	"torpor/internal/system/hostlog"
	"torpor/internal/system/replica"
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

	record hostdir.Record
	// replica and transfer are also read by Status.
	replica  atomic.Pointer[replica.Replica]
	transfer atomic.Pointer[Transfer]
}

// Data returns a host's data, to be run with the given build. It touches no file.
func (k *Keeper) Data(ref state.HostRef, log *hostlog.Log, build string, cfg config.Config) *Data {
	return &Data{Keeper: k, ref: ref, dir: k.dir(ref), history: k.library.History(ref.Incarnation), log: log, build: build, config: cfg}
}

// Replica returns the attachment that Open made.
func (d *Data) Replica() *replica.Replica { return d.replica.Load() }

func (d *Data) source() (claim.Position, error) {
	c, err := d.cfg.Cluster.State().Find(d.ref)
	if err != nil {
		return claim.Position{}, err
	}
	return c.Source, nil
}

func (d *Data) options() replica.Options {
	return replica.Options{
		Data: d.dir.Data(), Work: d.dir.Replica(), Exclude: d.config.Data.Exclude, Build: d.build,
		Hub: d.hub, History: d.history, Guard: d.guard,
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
	source, err := d.source()
	if err != nil {
		return err
	}
	resumed, behind, err := d.resume(ctx, source)
	switch {
	case err != nil:
		return err
	case behind:
		resumed.Abandon()
		d.log.Note("the store lacks some of this host's data, so a new epoch starts from the local copy")
		if err := errors.Join(d.note(d.record.Position), steps.Mount()); err != nil {
			return err
		}
		return d.begin(ctx, origin{from: source, cause: causeRepair, meta: resumed.Meta(), databases: resumed.Databases()})
	case resumed != nil:
		return d.attach(resumed, steps.Mount)
	}
	return d.fetch(ctx, source, steps)
}

// resume returns the local copy if it can be trusted, and sets it aside if not.
func (d *Data) resume(ctx context.Context, source claim.Position) (resumed *replica.Replica, storeBehind bool, err error) {
	local := d.record.Position
	if local.Epoch == 0 {
		return nil, false, nil
	}
	if local.Epoch != source.Epoch || local.Round < source.Round {
		return nil, false, d.setAside(fmt.Sprintf("it is at point %s, and the host has reached %s", local, source))
	}
	if d.record.Boot != d.cfg.Boot {
		// The disk may be an old snapshot of itself.
		newest, err := d.history.Newest(ctx, local)
		if storeBehind = errors.Is(err, history.ErrDamaged); err != nil && !storeBehind {
			return nil, false, coded(err)
		}
		if err == nil && newest.Round > local.Round {
			return nil, false, d.setAside(fmt.Sprintf("it is at point %s, and the store has %s", local, newest.Position))
		}
	}
	resumed, err = replica.Resume(d.options(), local)
	if errors.Is(err, replica.ErrChanged) {
		return nil, false, d.setAside(err.Error())
	}
	return resumed, storeBehind && err == nil, err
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
func (d *Data) fetch(ctx context.Context, source claim.Position, steps Steps) (err error) {
	if err := d.note(claim.Position{}); err != nil {
		return err
	}
	if err := emptyFolder(d.dir.Data()); err != nil {
		return err
	}
	from := origin{cause: causeCreate}
	if source.Epoch > 0 {
		newest := func() (*history.Point, error) { return d.history.Newest(ctx, source) }
		if from, err = d.download(ctx, newest, d.dir.Data(), causeWake); err != nil {
			return err
		}
	}
	if err := steps.Mount(); err != nil {
		return err
	}
	if source.Epoch == 0 {
		if from.meta, err = steps.Seed(); err != nil {
			return err
		}
	}
	return d.begin(ctx, from)
}

// Recorded returns the proof that the last wake is over, if the record has
// one, and whether the machine has restarted since that wake.
func (d *Data) Recorded() (proof lifecycle.Proof, rebooted bool, err error) {
	if d.Replica() == nil {
		d.record, err = d.dir.Read()
	}
	if errors.Is(err, hostdir.ErrDamaged) {
		// Nothing is known, so the processes must be proven gone and the folder counts for nothing.
		d.record, err = hostdir.Record{Position: unknown}, nil
	}
	return d.record.Proof, d.record.Boot != "" && d.record.Boot != d.cfg.Boot, err
}

// unknown is the position of a folder whose record is lost. It matches no claim.
var unknown = claim.Position{Epoch: 1<<64 - 1}

// Settle ends a wake whose processes are proven gone: it saves what is left,
// flushes the folder, and only then records the stop. It may be repeated.
func (d *Data) Settle(ctx context.Context, proof lifecycle.Proof) error {
	d.register()
	if d.Replica() == nil && d.record.Position.Epoch > 0 {
		if err := d.recover(ctx); err != nil {
			return fmt.Errorf("save the data of an unclean stop: %w", err)
		}
	}
	record := hostdir.Record{Sequence: d.record.Sequence, Boot: d.record.Boot, Proof: proof}
	if attached := d.Replica(); attached != nil {
		switch err := attached.Close(ctx); {
		case errors.Is(err, replica.ErrFolderGone):
			d.detach()
			d.log.Note("the data folder is gone, so the next wake restores it from the store")
			if err := d.setAside("it was replaced while the host ran"); err != nil {
				return err
			}
			record.Sequence = 0 // the record may have gone with it
		case err != nil:
			return fmt.Errorf("save the data: %w", err)
		default:
			status := attached.Status()
			record.Position, record.Bytes, record.Problems = status.Position, attached.Bytes(), status.Problems
		}
	}
	if err := d.flush(record); err != nil {
		return err
	}
	if err := d.dir.Write(&record); err != nil {
		return fmt.Errorf("record the stop: %w", err)
	}
	d.record = record
	if record.Position.Epoch > 0 {
		// A position that misses this goes with the next batch.
		_ = d.noteSaved(ctx, lazyTimeout, state.Saved{Host: d.ref, At: record.Position})
	}
	d.Release()
	d.tidyIfDue(d.ref, stopRounds)
	return nil
}

func (d *Data) flush(record hostdir.Record) error {
	if record.Position.Epoch == 0 {
		return d.dir.RemoveData()
	}
	if err := disk.SyncTree(d.dir.Data()); err != nil {
		return fmt.Errorf("flush the data folder: %w", err)
	}
	return nil
}

func (d *Data) detach() {
	if attached := d.replica.Swap(nil); attached != nil {
		attached.Abandon()
	}
}
