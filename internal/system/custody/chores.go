package custody

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/system/disk"
	"torpor/internal/system/history"
	"torpor/internal/system/replica"
)

// Evict gives up the local copy of a stopped host, but only after reading all
// of the store's copy back. Settle must follow, and removes the folder.
func (d *Data) Evict(ctx context.Context) error {
	if err := d.take(); err != nil || d.record.Position.Epoch == 0 {
		return err
	}
	resumed, behind, err := d.resume(ctx)
	switch {
	case err != nil:
		return err
	case behind:
		err = d.repair(ctx, resumed, unmounted)
	case resumed != nil:
		err = d.attach(resumed, unmounted)
	default:
		return d.note(claim.Position{})
	}
	if err != nil {
		return err
	}
	saved, err := d.closeAndCheck(ctx)
	if errors.Is(err, history.ErrDamaged) {
		d.log.Note("the store's copy is damaged: " + err.Error())
		if err = d.repair(ctx, d.Replica(), unmounted); err == nil {
			saved, err = d.closeAndCheck(ctx)
		}
	}
	if err != nil {
		return coded(err)
	}
	// With the position in Raft, a store that loses its newest objects is noticed.
	if err := d.noteSaved(ctx, proposeTimeout, state.Saved{Host: d.ref, At: saved}); err != nil {
		return err
	}
	d.detach()
	return d.note(claim.Position{})
}

// unmounted stands for the mount in work that starts no process.
func unmounted() error { return nil }

func (d *Data) closeAndCheck(ctx context.Context) (claim.Position, error) {
	if err := d.Replica().Close(ctx); err != nil {
		return claim.Position{}, err
	}
	status := d.Replica().Status()
	if status.Incomplete {
		return status.Position, fault.New(fault.Conflict, "%s keeps its local copy, because the store lacks some of it:\n  %s",
			d.ref.Name, strings.Join(status.Problems, "\n  "))
	}
	defer d.history.Pin()()
	point, err := d.history.Newest(ctx, status.Position)
	if err == nil {
		err = point.Check(ctx)
	}
	return status.Position, err
}

// Restore makes an earlier point of a stopped host its data, as a new epoch,
// and completes the transition. The present folder may be the only good copy,
// so it is left alone until that epoch is the source. Settle must follow.
func (d *Data) Restore(ctx context.Context, transition claim.Restoring) error {
	if err := d.take(); err != nil {
		return err
	}
	source, err := d.source()
	if err != nil {
		return err
	}
	if needed, err := d.changedBy(ctx, transition.Undoes, source); err != nil || !needed {
		return err
	}
	return d.scratch(func(staging string) error {
		opts := d.options()
		opts.Data, opts.Work = filepath.Join(staging, "data"), filepath.Join(staging, "replica")
		if err := os.Mkdir(opts.Data, 0o700); err != nil {
			return err
		}
		chosen := func() (*history.Point, error) { return d.history.Load(ctx, transition.Point) }
		from, err := d.download(ctx, chosen, opts.Data, causeRestore)
		if err != nil {
			return err
		}
		from.replaces, from.transition = source.Epoch, transition.ID
		staged, err := d.upload(ctx, opts, from)
		if err != nil {
			return err
		}
		defer staged.Abandon()
		if err := staged.Close(ctx); err != nil {
			return coded(err)
		}
		base := staged.Status().Position
		if err := d.commit(ctx, base, from); err != nil {
			return err
		}
		if err := d.markLive(ctx, base.Epoch, from); err != nil {
			return err
		}
		return d.install(ctx, opts, base)
	})
}

// install puts a closed copy of the source epoch in place of the host's folder.
func (d *Data) install(ctx context.Context, staged replica.Options, at claim.Position) error {
	if err := d.setAside(ctx, "a restore replaces it"); err != nil {
		return err
	}
	if err := d.note(claim.Position{}); err != nil {
		return err
	}
	if err := d.dir.RemoveData(); err != nil {
		return err
	}
	if err := errors.Join(os.Rename(staged.Data, d.dir.Data()), os.Rename(staged.Work, d.dir.Replica()), disk.SyncDir(string(d.dir))); err != nil {
		return err
	}
	resumed, err := replica.Resume(d.options(), at)
	if err != nil {
		return err
	}
	d.record.Position = at
	return d.attach(resumed, unmounted)
}
