package wake

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
)

// Task is work on a host's data in place of a wake.
type Task func(*Run, context.Context) error

// Work begins a task and returns at once. The run reports Worked, and Halt must follow, as after a wake.
func (h *Host) Work(spec Spec, task Task, report Report) *Run {
	r := h.newRun(spec, report)
	go func() {
		r.data.AddWriter(r)
		working, done := r.untilAborted(r.alive)
		defer done()
		err := task(r, working)
		if err != nil {
			err = r.orAborted(err)
		}
		close(r.started)
		report(lifecycle.Worked{Of: r.turn, Err: err})
	}()
	return r
}

// Evict is the task that gives up the local copy.
func (r *Run) Evict(ctx context.Context) error { return r.data.Evict(ctx) }

// SaveHome is the task that saves a HOME that format 1 left out.
func (r *Run) SaveHome(ctx context.Context) error { return r.data.SaveHome(ctx) }

// Restore is the task that puts the data back to a point.
func (r *Run) Restore(ctx context.Context, transition claim.Restoring) error {
	return r.data.Restore(ctx, transition)
}

// Land is the task that ends a move without starting the app.
func (r *Run) Land(ctx context.Context) error {
	r.fetchTimeline(ctx)
	return r.data.LandAsleep(ctx)
}

// fetchTimeline does nothing unless the host is moving here.
func (r *Run) fetchTimeline(ctx context.Context) {
	if r.spec.Claim == nil {
		return
	}
	if _, landing := r.spec.Claim.Landing(); landing {
		r.services.Timelines.HandOver(ctx, r.spec.Claim)
	}
}

// GiveUp is the task that drops the copy of a host that has left.
func (r *Run) GiveUp(ctx context.Context, last uint64) error {
	r.services.Timelines.MergeSoon(r.ref())
	return r.data.GiveUp(ctx, last)
}
