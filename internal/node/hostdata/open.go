package hostdata

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"torpor/internal/core/claim"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
)

// Steps is what a wake does around the opening of its data.
type Steps struct {
	// Mount readies the host's processes' view of the folder, and starts none.
	Mount func() error
	// Seed fills the empty folder of a host that has no data yet, and returns
	// what is to be remembered with it.
	Seed func() (history.Meta, error)
}

// unmounted stands for the mount in work that starts no process.
func unmounted() error { return nil }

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

// emptyFolder makes dir anew.
func emptyFolder(dir string) error {
	if err := disk.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(dir))
}
