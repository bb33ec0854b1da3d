package custody

import (
	"context"
	"errors"
	"os"
	"strings"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/system/disk"
	"torpor/internal/system/history"
)

// Evict gives up the local copy of a stopped host, but only after reading all
// of the store's copy back. Settle must follow, and removes the folder.
func (d *Data) Evict(ctx context.Context) error {
	if err := d.take(); err != nil || d.record.Position.Epoch == 0 {
		return err
	}
	source, err := d.source()
	if err != nil {
		return err
	}
	resumed, _, err := d.resume(ctx, source)
	if err != nil {
		return err
	}
	if resumed == nil {
		return d.note(claim.Position{})
	}
	if err := d.attach(resumed, func() error { return nil }); err != nil {
		return err
	}
	saved, err := d.closeAndCheck(ctx)
	if errors.Is(err, history.ErrDamaged) {
		d.log.Note("the store's copy is damaged, so a new epoch starts from the local one: " + err.Error())
		d.detach()
		if err = d.begin(ctx, origin{from: saved, cause: causeRepair, meta: resumed.Meta(), databases: resumed.Databases()}); err == nil {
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
// and completes the transition. Until the point is safely on disk, the present
// folder is left alone. Settle must follow.
func (d *Data) Restore(ctx context.Context, transition claim.Restoring) error {
	if err := d.take(); err != nil {
		return err
	}
	return d.scratch(func(incoming string) error {
		chosen := func() (*history.Point, error) { return d.history.Load(ctx, transition.Point) }
		from, err := d.download(ctx, chosen, incoming, causeRestore)
		if err != nil {
			return err
		}
		if d.record.Position.Epoch > 0 {
			if err := d.setAside("a restore replaces it"); err != nil {
				return err
			}
		}
		if err := d.note(claim.Position{}); err != nil {
			return err
		}
		if err := disk.RemoveAll(d.dir.Data()); err != nil {
			return err
		}
		if err := errors.Join(os.Rename(incoming, d.dir.Data()), disk.SyncDir(string(d.dir))); err != nil {
			return err
		}
		from.restore = transition.ID
		return d.begin(ctx, from)
	})
}
