package hostdata

import (
	"context"
	"errors"
	"strings"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/storage/history"
)

// Evict gives up the local copy of a stopped host, but only after reading all
// of the store's copy back. FinishStop must follow, and removes the folder.
func (d *Data) Evict(ctx context.Context) error {
	if err := d.openLocal(ctx); err != nil || d.Replica() == nil {
		return err
	}
	saved, err := d.closeAndCheck(ctx)
	if errors.Is(err, history.ErrDamaged) {
		d.timeline.Note("the store's copy is damaged: " + err.Error())
		err = d.repair(ctx, d.Replica(), unmounted)
		if err == nil {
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
	return d.markInUse(claim.Position{})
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
