package wake

import (
	"context"
	"fmt"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/core/trial"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/wait"
)

const (
	trialProbeTimeout = 5 * time.Second
	// verdictTimeout bounds the comparison of the data and the commit that follow a failed trial.
	verdictTimeout = 10 * time.Minute
	// verdictRetry is the pause before a verdict that could not be committed is tried again.
	verdictRetry = time.Second
)

// judge watches a build on trial in the background. The channel delivers the
// build's failure, if the process is to stop for it.
func (r *Run) judge(ctx context.Context) <-chan error {
	if r.trial == nil {
		return nil
	}
	failed := make(chan error, 1)
	r.onTrial.Store(true)
	go func() {
		defer r.onTrial.Store(false)
		defer r.probes.CloseIdle()
		for span := r.trial.settle; ctx.Err() == nil; span = verdictRetry {
			err := r.settle(ctx, span)
			if ctx.Err() != nil {
				return
			}
			if err != nil {
				if !r.keepServing(ctx, r.explain(err)) {
					failed <- err
				}
				return
			}
			if r.commitPass(ctx) {
				return
			}
		}
	}()
	return failed
}

// settle returns nil once the app has been healthy for span, and has just passed a probe.
func (r *Run) settle(ctx context.Context, span time.Duration) error {
	watch, began := trial.Watch{Settle: span, Baseline: r.trial.baseline}, time.Now()
	for ctx.Err() == nil {
		now, answers := time.Since(began), r.Tally()
		verdict := watch.Look(now, answers)
		var probeErr error
		if verdict == trial.ProbeNow {
			probeErr = r.probeOnce(ctx, trialProbeTimeout)
			probe := trial.Probe{Began: now, Ended: time.Since(began), Passed: probeErr == nil, LeaseLapsed: !r.data.Lease().Valid()}
			watch, verdict = watch.Probed(probe, r.Tally())
		}
		switch verdict {
		case trial.TooManyErrors:
			return r.app.failure(lifecycle.TooManyErrors, fmt.Sprintf("answered %d of %d requests with a server error", answers.Errors, answers.Answers), "")
		case trial.Unhealthy:
			return r.app.failure(lifecycle.Unhealthy, "stopped passing its probe of "+r.healthPath(), r.advice(probeErr))
		case trial.Pass:
			if !failpoint.Active("settling", r.name) {
				return nil
			}
		case trial.Wait, trial.ProbeNow:
		}
		_ = wait.Sleep(ctx, watch.Pause(time.Since(began))) // the loop checks ctx
	}
	return ctx.Err()
}

// commitPass reports whether the trial is over, which it also is if someone else has ended it.
func (r *Run) commitPass(ctx context.Context) bool {
	err := r.commit(ctx, state.PassTrial{Host: r.ref(), By: r.spec.Holder, ID: r.trial.id})
	r.trial.passed.Store(err == nil)
	return fault.CodeOf(err) != fault.NoQuorum
}

// claimOnTrial returns the host's claim while the host is on this run's trial.
func (r *Run) claimOnTrial() (*claim.Claim, bool) {
	c, err := r.services.Cluster.State().Find(r.ref())
	return c, err == nil && c.Trial != nil && c.Trial.ID == r.trial.id
}

// trialFacts returns what the run knows without comparing the data with the point.
func (r *Run) trialFacts(admitted bool) trial.Facts {
	return trial.Facts{Admitted: admitted, Overlap: r.trial.overlap, Unreached: r.trial.admittedHere.Load() && !r.Reached()}
}

// keepServing reports whether a process that answers badly is left running. If so, its failure is committed here.
func (r *Run) keepServing(ctx context.Context, failure lifecycle.Failure) bool {
	for ctx.Err() == nil {
		c, onTrial := r.claimOnTrial()
		if !onTrial {
			return true
		}
		facts := r.trialFacts(true)
		var err error
		if facts.NeedsComparison() {
			err = r.attached.Save(ctx)
			if err == nil {
				facts.Revertible, err = r.manager.Revertible(ctx, c, c.Trial.Point)
			}
		}
		if !facts.KeepsServing() {
			return false // failTrial compares again once nothing can change the data
		}
		if err == nil && r.commitFailure(ctx, failure, claim.Finding{}) == nil {
			r.recordFailure(failure)
			return true
		}
		_ = wait.Sleep(ctx, verdictRetry) // the loop checks ctx
	}
	return true
}

// failTrial ends the trial of a run whose processes are gone, if the build is to blame.
// If the commit fails the trial stays, and the next run is judged in the same way.
func (r *Run) failTrial(failure lifecycle.Failure) {
	if r.trial == nil || !failure.Reason.Blames() {
		return
	}
	c, onTrial := r.claimOnTrial()
	if !onTrial {
		return
	}
	ctx, cancel := context.WithTimeout(r.services.Guard.Current().Over(), verdictTimeout)
	defer cancel()
	facts := r.trialFacts(c.Trial.Admitted())
	var err error
	if facts.NeedsComparison() {
		facts.Revertible, err = r.manager.Revertible(ctx, c, c.Trial.Point)
	}
	if err == nil {
		err = r.commitFailure(ctx, failure, claim.Finding{Unreached: facts.Unreached, Revertible: facts.Revertible})
	}
	if err != nil {
		r.log.Warn("could not record that a build has failed", "host", r.name, "error", err)
	}
}

func (r *Run) commitFailure(ctx context.Context, failure lifecycle.Failure, found claim.Finding) error {
	var err error
	if failpoint.Once("verdict-lost", r.name) {
		err = fault.New(fault.NoQuorum, "a failpoint has lost the proposal")
	} else {
		err = r.commit(ctx, state.FailTrial{Host: r.ref(), By: r.spec.Holder, ID: r.trial.id, Finding: found, Reason: string(failure.Reason), Message: failure.Message})
	}
	if err != nil && found.Unreached && fault.CodeOf(err) != fault.Stale {
		r.unconfirmed.Store(r.trial.id, failure)
	} else {
		r.unconfirmed.Delete(r.trial.id)
	}
	return err
}
