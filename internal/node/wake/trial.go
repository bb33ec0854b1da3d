package wake

import (
	"context"
	"fmt"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/rollout"
	"torpor/internal/machine/failpoint"
	"torpor/internal/storage/history"
)

const (
	lookEvery = 50 * time.Millisecond
	// A build on trial is probed every tenth of its time to settle, within these bounds.
	minProbeEvery, maxProbeEvery = 100 * time.Millisecond, time.Second
	probeTimeout                 = 5 * time.Second
	// failedProbes in a row end a trial.
	failedProbes = 3
)

// Trial is what a run needs to try a build. Its functions commit to the replicated state.
type Trial struct {
	ID string
	// Blank is set if the host had no data before, and Admitted if an earlier run has let clients in.
	Blank, Admitted bool
	Overlap         bool
	Settle          time.Duration
	// Before is how the earlier build answered.
	Before rollout.Tally

	Begin func(context.Context, claim.Position) error
	Abort func(context.Context) error
	Pass  func(context.Context) error
	// Hold is asked before a process that answers badly is stopped. It reports that the host stays with it.
	Hold func(context.Context, *Run, lifecycle.Failure) bool
}

// mark commits the point to go back to, and only then puts the trial's mark on
// the data. So data without the mark has not been touched, whatever the log says.
func (r *Run) mark(ctx context.Context) error {
	t := r.spec.Trial
	switch {
	case t == nil || t.Blank || t.Admitted:
		return nil
	case r.attached.Meta().Trial == t.ID && (r.migrated() || t.Overlap):
		return nil
	case r.attached.Meta().Trial == t.ID:
		r.Log.Note("a migration was cut short, so the data goes back to before it")
		if err := t.Abort(ctx); err != nil {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	}
	if err := r.attached.Save(ctx); err != nil {
		return err
	}
	if err := t.Begin(ctx, r.attached.Status().Position); err != nil {
		return err
	}
	failpoint.Pause(ctx, "trial-begun", r.name)
	r.attached.ChangeMeta(func(meta *history.Meta) { meta.Trial = t.ID })
	return r.attached.Save(ctx)
}

// observe judges a build on trial. The channel delivers its failure, if the process is to stop for it.
func (r *Run) observe(ctx context.Context) <-chan error {
	t := r.spec.Trial
	if t == nil {
		return nil
	}
	verdict := make(chan error, 1)
	r.tally.observed.Store(true)
	go func() {
		defer r.tally.observed.Store(false)
		defer r.probes.CloseIdle()
		for settle := t.Settle; ctx.Err() == nil; settle = time.Second {
			err := r.settle(ctx, settle)
			if ctx.Err() != nil || err == nil && t.Pass(ctx) == nil {
				return
			}
			if err != nil {
				if !t.Hold(ctx, r, r.explain(err)) {
					verdict <- err
				}
				return
			}
		}
	}()
	return verdict
}

// settle returns nil once the app has been healthy for span, and has just passed a probe.
func (r *Run) settle(ctx context.Context, span time.Duration) error {
	every := min(max(span/10, minProbeEvery), maxProbeEvery)
	began, probed, failures := time.Now(), time.Now(), 0
	for ctx.Err() == nil {
		if now := r.Tally(); now.Worse(r.spec.Trial.Before) {
			return r.app.failure(lifecycle.TooManyErrors, fmt.Sprintf("answered %d of %d requests with a server error", now.Errors, now.Answers), "")
		}
		over := time.Since(began) >= span
		if over && failures == 0 || time.Since(probed) >= every {
			err := r.probeOnce(ctx, probeTimeout)
			if probed, failures = time.Now(), failures+1; err == nil || !r.data.Lease().Valid() {
				failures = 0
			}
			if err == nil && over && !r.Tally().Worse(r.spec.Trial.Before) && !failpoint.Active("settling", r.name) {
				return nil
			}
			if failures == failedProbes {
				return r.app.failure(lifecycle.Unhealthy, "stopped passing its probe of "+r.healthPath(), r.advice(err))
			}
		}
		pause := lookEvery
		if left := span - time.Since(began); left > 0 {
			pause = min(pause, left)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
