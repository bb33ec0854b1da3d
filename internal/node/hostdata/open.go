package hostdata

import (
	"context"
	"errors"
	"sync"

	"torpor/internal/core/claim"
	"torpor/internal/core/trust"
	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
)

// Steps is what a wake does around the opening of its data.
type Steps struct {
	// Mount prepares the folder for the host's processes. It starts no process.
	Mount func() error
	// Seed fills the empty folder of a host that has no data yet, and returns
	// what is to be remembered with it.
	Seed func() (history.Meta, error)
}

// unmounted is the Mount step of work that starts no process.
func unmounted() error { return nil }

// Open makes the folder contain the host's newest data, and attaches replication.
// Whatever it returns, FinishStop must follow.
func (d *Data) Open(ctx context.Context, steps Steps) error {
	err := d.openCopyOrFetch(ctx, steps)
	if err == nil {
		d.countGrowth(d.Replica().Bytes(), d.Replica().Files())
	}
	return err
}

func (d *Data) openCopyOrFetch(ctx context.Context, steps Steps) error {
	if err := d.readRecord(); err != nil {
		return err
	}
	if err := d.lease.Await(ctx); err != nil {
		return err
	}
	c, err := d.claim()
	if err != nil {
		return err
	}
	if move, landing := c.Landing(); landing {
		return d.receive(ctx, c, move, steps)
	}
	if trusted, err := d.attachIfTrusted(ctx, steps.Mount); trusted || err != nil {
		return err
	}
	return d.fetch(ctx, steps)
}

// openLocal attaches replication to a stopped host's local copy, for work that starts
// no process. It attaches nothing if there is no copy, or none that is trusted.
func (d *Data) openLocal(ctx context.Context) error {
	if err := d.readRecord(); err != nil || d.record.Position.Epoch == 0 {
		return err
	}
	if trusted, err := d.attachIfTrusted(ctx, unmounted); trusted || err != nil {
		return err
	}
	return d.markInUse(claim.Position{})
}

// attachIfTrusted attaches replication to the local copy, if there is one that is trusted.
func (d *Data) attachIfTrusted(ctx context.Context, mount func() error) (trusted bool, err error) {
	resumed, needsRepair, err := d.chooseCopy(ctx)
	switch {
	case err != nil, resumed == nil:
		return false, err
	case needsRepair:
		return true, d.repair(ctx, resumed, mount)
	}
	return true, d.attach(resumed, mount)
}

// repair starts a new epoch from a local copy, because the present one takes no more rounds: it is damaged, or in format 1.
func (d *Data) repair(ctx context.Context, local *replica.Replica, mount func() error) error {
	d.detach()
	local.Abandon()
	at := local.Status().Position
	from := origin{from: at, replaces: at.Epoch, cause: causeUpgrade, meta: local.Meta(), folded: local.Folded(), owners: local.Owners()}
	if !local.FirstFormat() {
		from.cause = causeRepair
		d.timeline.Note("the store lacks some of this host's data, so a new epoch starts from the local copy")
	}
	if err := errors.Join(d.markInUse(at), mount()); err != nil {
		return err
	}
	return d.begin(ctx, from)
}

// attach is the quick way to wake. Its two parts wait on different things, so they run side by side.
func (d *Data) attach(resumed *replica.Replica, mount func() error) error {
	var noteErr error
	var noting sync.WaitGroup
	noting.Go(func() { noteErr = d.markInUse(d.record.Position) })
	mountErr := mount()
	noting.Wait()
	if noteErr != nil {
		resumed.Abandon()
		return noteErr
	}
	d.replica.Store(resumed)
	return mountErr
}

// fetch starts a new epoch in an empty folder. That a host has no data yet
// comes from its claim alone, never from what the store or the disk lacks.
func (d *Data) fetch(ctx context.Context, steps Steps) error {
	claimed, err := d.source()
	if err != nil {
		return err
	}
	live, err := d.liveAfter(ctx, claimed.Epoch)
	if err != nil {
		return coded(err)
	}
	from, err := d.fill(ctx, trust.Current(claimed, live), steps)
	defer from.unpin()
	if err != nil {
		return err
	}
	from.replaces = claimed.Epoch
	return d.begin(ctx, from)
}

// fill empties the folder, and then gives it the newest point of source. A host that never saved anything gets its seed instead.
// Whatever it returns, the caller must unpin the origin.
func (d *Data) fill(ctx context.Context, source claim.Position, steps Steps) (from origin, err error) {
	if err := d.markInUse(claim.Position{}); err != nil {
		return from, err
	}
	if err := d.dir.RemoveData(); err != nil {
		return from, err
	}
	d.provenance = FromNothing
	if source.Epoch > 0 {
		d.provenance = FromStore
		from, err = d.download(ctx, source)
	} else {
		err = d.dir.MakeData(d.owner())
	}
	if err != nil {
		return from, err
	}
	err = steps.Mount()
	if err == nil && source.Epoch == 0 {
		from.cause = causeCreate
		d.countGrowth(0, 0)
		from.meta, err = steps.Seed()
	}
	return from, err
}

// download brings the host's spare copy to the newest point of source, and makes that the host's folder.
func (d *Data) download(ctx context.Context, source claim.Position) (from origin, err error) {
	c, err := d.claim()
	if err != nil {
		return from, err
	}
	release := d.history.Pin()
	defer d.transfer.Store(nil)
	d.transfer.Store(&Transfer{Action: Restoring})
	err = d.withSpare(ctx, d.ref.Incarnation, func(s *spare) error {
		point, err := d.bring(ctx, s, c, source, fetching{progress: d.restoring})
		if err != nil {
			return err
		}
		from = originOf(point, causeWake)
		if point.Shareable() && c.Region == d.cfg.Region {
			from.parent, from.known = point, s.copy.Release()
		}
		return errors.Join(d.dir.TakeFolders(hostdir.Dir(s.dir)), d.endSpare(s, d.ref.Incarnation))
	})
	from.release = release
	return from, coded(err)
}

func (d *Data) restoring(done, total int64) {
	d.transfer.Store(&Transfer{Action: Restoring, Done: done, Total: total})
}
