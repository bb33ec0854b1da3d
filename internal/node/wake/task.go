package wake

import (
	"context"

	"torpor/internal/core/claim"
)

// Task is work on a host's data in place of a wake.
type Task func(*Run, context.Context) error

// Work begins a chore and returns at once. Stop must follow, as after a wake.
func (h *Host) Work(spec Spec, chore Task, done func(error)) *Run {
	r, ctx := h.newRun(spec)
	go func() {
		err := chore(r, ctx)
		close(r.started)
		done(err)
	}()
	return r
}

// Evict is the chore that gives up the local copy.
func (r *Run) Evict(ctx context.Context) error { return r.data.Evict(ctx) }

// Restore is the chore that puts the data back to a point.
func (r *Run) Restore(ctx context.Context, transition claim.Restoring) error {
	return r.data.Restore(ctx, transition)
}

// Land is the chore that ends a move without starting the app.
func (r *Run) Land(ctx context.Context) error { return r.data.LandAsleep(ctx) }

// GiveUp is the chore that drops the copy of a host that has left.
func (r *Run) GiveUp(ctx context.Context, last uint64) error { return r.data.GiveUp(ctx, last) }
