package rollout

import (
	"context"
	"errors"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/queued"
	"torpor/actors/router"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/core/swap"
	"torpor/internal/machine/wait"
	"torpor/internal/network/rpc"
)

// runSwap performs the steps that package swap decides, until one ends the operation's turn.
func (s scheduler) runSwap(ctx context.Context, op queue.Operation) error {
	ref := state.HostOf(op)
	for ctx.Err() == nil {
		now := s.cluster.State()
		c, err := now.Find(ref)
		if err != nil {
			return err
		}
		facts := s.gatherFacts(ctx, now, c, op)
		step := swap.Next(facts)
		if ask, ok := step.(swap.Ask); ok {
			err := s.hosts.Swap(ctx, ref, ask.Build, ask.IfEmpty)
			step = swap.Answered(op, answerOf(err))
		}
		switch step := step.(type) {
		case swap.Finish:
			return nil
		case swap.Cancel:
			return fault.New(step.Code, "%w: %w", queued.ErrNotNeeded, step.Why)
		case swap.Requeue:
			return queued.ErrNoCapacity
		case swap.Fail:
			return errors.Join(step.Err, s.abortTrial(ctx, ref))
		case swap.AwaitHealth:
			op.State = queue.AwaitingHealth
			_ = commit.Do(ctx, s.cluster, state.EndOperation{ID: op.ID, State: op.State}) // a failure only makes the next host wait longer
		case swap.Wait:
		}
		s.awaitNewFacts(ctx, op, c, facts.Start)
	}
	return ctx.Err()
}

func (s scheduler) gatherFacts(ctx context.Context, now *state.State, c *claim.Claim, op queue.Operation) swap.Facts {
	app, _ := now.App(s.app)
	facts := swap.Facts{Operation: op, App: app, Claim: c, Start: now.Start(c, true)}
	if swap.Suspended(c) {
		return facts
	}
	seen := s.hosts.Describe(ctx, c)[0]
	facts.Report = swap.Report{
		Unreachable: seen.State == router.Unreachable,
		Stopping:    seen.State == string(lifecycle.Stopping),
		Running:     seen.Running,
		NoCapacity:  queued.LacksCapacity(now, c, seen),
	}
	return facts
}

// awaitNewFacts returns once a swap's next step may differ from its last.
func (s scheduler) awaitNewFacts(ctx context.Context, op queue.Operation, c *claim.Claim, start state.Start) {
	if op.Asked(queue.Beta) && op.State == queue.Running {
		// A beta waits for a moment with nothing in flight, which may be short and shows in no change of state.
		_ = wait.Sleep(ctx, emptyPoll) // the caller's loop ends with ctx
		return
	}
	s.awaitBriefly(ctx, func(later *state.State) bool {
		newer, err := later.Find(state.RefOf(c))
		if err != nil {
			return true
		}
		return newer.Trial != c.Trial || newer.TransitionFence() != c.TransitionFence() || later.Start(newer, true).ID() != start.ID()
	})
}

func answerOf(err error) swap.Answer {
	return swap.Answer{Err: err, Lost: errors.Is(err, rpc.ErrNoAnswer)}
}

// finishTrial finishes a trial that a request began, since the trial blocks the host's other transitions even if that request is gone.
func (s scheduler) finishTrial(ctx context.Context, c *claim.Claim) error {
	err := s.hosts.Swap(ctx, state.RefOf(c), s.cluster.State().Start(c, true).ID(), false)
	if err != nil && !answerOf(err).Transient() {
		return s.abortTrial(ctx, state.RefOf(c))
	}
	s.awaitBriefly(ctx, func(now *state.State) bool {
		newer, err := now.Find(state.RefOf(c))
		return err != nil || newer.Trial != c.Trial
	})
	return nil
}

// abortTrial undoes a trial that could not reach its probe, if there is one.
func (s scheduler) abortTrial(ctx context.Context, ref state.HostRef) error {
	c, err := s.cluster.State().Find(ref)
	if err != nil || c.Trial == nil || c.Trial.Admitted() {
		return nil //nolint:nilerr // a host that is gone has no trial
	}
	return commit.UnlessMoot(ctx, s.cluster, state.AbortTrial{Host: ref, ID: c.Trial.ID})
}
