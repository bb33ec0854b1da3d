package wake

import (
	"context"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/failpoint"
)

// Start begins a wake and returns at once. The run reports Ready or Failed, and
// after Ready, Failed if the app dies. It reports neither once Halt has been called.
func (h *Host) Start(spec Spec, report Report) *Run {
	r := h.newRun(spec, report)
	r.trial = newTrial(spec, false, h.baselineOf(spec.Claim))
	go r.wake(r.alive, nil)
	return r
}

// wake is the whole life of a run until its stop. During an overlap, old is the run that serves meanwhile.
func (r *Run) wake(ctx context.Context, old *Run) {
	r.data.AddWriter(r)
	starting, done := r.untilAborted(ctx)
	defer done()
	err := r.start(starting, old != nil)
	if err == nil {
		r.crashes = r.app.WatchCrashes()
	}
	r.serving.Store(err == nil)
	close(r.started)
	switch {
	case ctx.Err() != nil:
		r.serving.Store(false)
		return
	case err != nil && old != nil:
		r.report(lifecycle.Overlapped{Of: r.turn, Failure: r.abandonOverlap(old, err)})
		return
	case err != nil:
		r.report(lifecycle.Failed{Of: r.turn, Failure: r.noteFailure(r.explain(err))})
		return
	case old != nil:
		r.report(lifecycle.Overlapped{Of: r.turn})
	default:
		r.report(lifecycle.Ready{Of: r.turn})
	}
	if r.hibernatesByDefault() {
		r.report(lifecycle.SlowStart{Of: r.turn})
	}
	err = r.watch(ctx)
	r.serving.Store(false)
	if ctx.Err() == nil {
		r.report(lifecycle.Failed{Of: r.turn, Failure: r.noteFailure(r.explain(err))})
	}
}

// start takes a host from no processes to an app that clients may reach.
// An overlap uses the slot and the open data of the run that serves.
func (r *Run) start(ctx context.Context, overlap bool) error {
	if overlap {
		if err := r.prepareOverlap(ctx); err != nil {
			return err
		}
	} else {
		if err := r.checkDisk(ctx); err != nil {
			return err
		}
		if err := r.awaitSlots(ctx); err != nil {
			return err
		}
		defer r.startSlots.release()
		// A new host's hooks run while its data is opened, so its trial begins before that.
		if err := r.beginBlankTrial(ctx); err != nil {
			return err
		}
		if err := r.fetchBuild(ctx); err != nil {
			return err
		}
		r.fetchTimeline(ctx)
		if err := r.openData(ctx); err != nil {
			return err
		}
	}
	r.watchLimits()
	if err := r.beginTrial(ctx); err != nil {
		return err
	}
	if !overlap {
		r.attached.SetBuild(r.build)
	}
	if err := r.migrate(ctx); err != nil {
		return err
	}
	failpoint.Pause(ctx, "migrated", r.name)
	spawned := time.Now()
	if err := r.spawnApp(); err != nil {
		return err
	}
	if err := r.probe(ctx); err != nil {
		return err
	}
	r.startTook = time.Since(spawned)
	// If the host is moving here, the move ends now that the app is known to work.
	if err := r.data.Land(ctx); err != nil {
		return err
	}
	if err := r.keepData(ctx); err != nil {
		return err
	}
	return r.admit(ctx)
}

// watch returns when the app or its sidecar exits, its trial fails, or the run is aborted or stopped.
func (r *Run) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.config.Watchdog.Interval > 0 {
		go (&healthCheck{run: r}).loop(ctx)
	}
	select {
	case err := <-r.judge(ctx):
		return err
	case <-r.app.Done():
		return r.died(r.app, lifecycle.Crashed, "while it was serving", "")
	case <-r.sidecar.done():
		return r.died(r.sidecar, lifecycle.Crashed, "while the app was serving", "")
	case <-r.attached.Broken():
		return failure(lifecycle.NotSaved, "the app is stopped because its changes cannot be saved: %v", r.attached.Err())
	case <-r.aborted.Done():
		return context.Cause(r.aborted)
	case <-ctx.Done():
		return ctx.Err()
	}
}
