package rollout

import (
	"context"
	"errors"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/queued"
	"torpor/actors/internal/supervise"
	"torpor/actors/router"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/network/rpc"
)

// rebuild returns once a host runs, and has passed on, all that it is meant to.
// A failure of the build ends the operation from the host's own node.
func (s scheduler) rebuild(ctx context.Context, op queue.Operation) error {
	ref := state.HostOf(op)
	for ctx.Err() == nil {
		now := s.cluster.State()
		c, err := now.Find(ref)
		if err != nil {
			return err
		}
		start := now.Start(c, true)
		_, swapping := c.Transition.(claim.Swapping)
		if c.Transition == nil || swapping {
			if over, err := s.swap(ctx, now, c, start, &op); over {
				return err
			}
		}
		if op.Asked(queue.Beta) && op.State == queue.Running {
			// No change of state tells of the host's next lull, and that may be short.
			_ = supervise.Sleep(ctx, emptyPoll) // the loop ends with ctx
			continue
		}
		s.rest(ctx, func(later *state.State) bool {
			newer, err := later.Find(ref)
			return err != nil || newer.Trial != c.Trial || newer.TransitionFence() != c.TransitionFence() || later.Start(newer, true).ID() != start.ID()
		})
	}
	return ctx.Err()
}

// swap takes one step of a rebuild, and reports whether that is over.
func (s scheduler) swap(ctx context.Context, now *state.State, c *claim.Claim, start state.Start, op *queue.Operation) (over bool, err error) {
	app, _ := now.App(s.app)
	status := s.hosts.Describe(ctx, c)[0]
	// A canary is woken, and so is a host that an operator, or a maintenance job, has chosen.
	canary := app.Rollout.Canary == c.Incarnation && op.Asked(queue.Rollout) && !app.Rollout.Promoted()
	wakes := canary || op.Asked(queue.Beta) || op.Asked(queue.Maintenance) || !c.Permit.Build.IsZero() || c.Trial != nil
	barred := !start.Trial && !app.Aim(*op).IsZero() && c.Good != app.Aim(*op)
	switch {
	case status.State == router.Unreachable, barred && app.Rollout.Paused && op.Asked(queue.Rollout), c.Return != "":
		return false, nil
	case !start.Trial && c.Base().IsZero() && !status.Running.IsZero():
		// It is on its first wake, and has no build to swap from yet.
		return false, nil
	case barred:
		return true, fault.New(fault.Conflict, "%w: %s may not try the build", queued.ErrNotNeeded, c.Name)
	case !start.Trial && (status.Running == start.ID() || status.Running.IsZero() && !start.Withheld):
		return true, nil
	case status.State == string(lifecycle.Stopping) && !wakes:
		// It may be on its way to the build already.
		return false, nil
	case status.Running.IsZero() && !wakes:
		return true, fault.New(fault.Conflict, "%w: %s sleeps, and changes at its next wake", queued.ErrNotNeeded, c.Name)
	}
	if err := queued.CheckCapacity(now, c, status); err != nil && c.Transition == nil {
		return true, err
	}
	err = s.hosts.Swap(ctx, state.RefOf(c), start.ID(), op.Asked(queue.Beta))
	switch code := fault.CodeOf(err); {
	case err == nil && op.State == queue.Running:
		op.State = queue.AwaitingHealth
		_ = commit.Do(ctx, s.cluster, state.EndOperation{ID: op.ID, State: op.State}) // until it is noted, the next host waits
		return false, nil
	case err == nil, passing(err):
		return false, nil
	case code == fault.Stopped || code == fault.Fenced:
		return true, fault.New(code, "%w: %w", queued.ErrNotNeeded, err)
	}
	return true, errors.Join(err, s.abort(ctx, state.RefOf(c)))
}

// passing reports whether an error says nothing of the host or of the build.
func passing(err error) bool {
	failure, _ := errors.AsType[lifecycle.Failure](err)
	code := fault.CodeOf(err)
	return code == fault.Stale || code == fault.NoQuorum || code == fault.Timeout || code == fault.Unavailable ||
		errors.Is(err, rpc.ErrNoAnswer) || failure.Reason == lifecycle.NoQuorum
}

// seeThrough finishes a trial that a request began, since it holds the host's slot whatever becomes of that request.
func (s scheduler) seeThrough(ctx context.Context, c *claim.Claim) error {
	err := s.hosts.Swap(ctx, state.RefOf(c), s.cluster.State().Start(c, true).ID(), false)
	if err != nil && !passing(err) {
		return s.abort(ctx, state.RefOf(c))
	}
	s.rest(ctx, func(now *state.State) bool {
		newer, err := now.Find(state.RefOf(c))
		return err != nil || newer.Trial != c.Trial
	})
	return nil
}

// abort undoes a trial that could not reach its probe, if there is one.
func (s scheduler) abort(ctx context.Context, ref state.HostRef) error {
	c, err := s.cluster.State().Find(ref)
	if err != nil || c.Trial == nil || c.Trial.Admitted() {
		return nil //nolint:nilerr // a host that is gone has no trial
	}
	return commit.UnlessMoot(ctx, s.cluster, state.AbortTrial{Host: ref, ID: c.Trial.ID})
}
