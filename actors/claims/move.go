package claims

import (
	"context"
	"fmt"

	"torpor/actors/internal/commit"
	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
)

func (d driver) moveStep(move claim.Moving) step {
	return func(ctx context.Context, c *claim.Claim) (err error) {
		switch move.Phase {
		case claim.Staging:
			err = d.stage(ctx, c, move)
		case claim.Cutting:
			err = d.flip(ctx, c)
		case claim.Installing, claim.Probing:
			// The target commits by itself, which must not cancel the rest of its work.
			err = d.hosts.CarryOut(context.WithoutCancel(ctx), c, move.To)
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		// A target that has just started may not answer yet, and while the source serves there is no hurry.
		now := d.cluster.State()
		if target, _ := now.Node(move.To.Node); move.Phase == claim.Staging && unanswered(err) && now.IsUp(target) {
			return err
		}
		// Requests wait while a move lasts, and until the commit the source is always there to go back to.
		why := fmt.Sprintf("%s: %v", move.Phase, err)
		return commit.Do(ctx, d.cluster, state.AbandonMove{Host: state.RefOf(c), ID: move.ID, Why: why})
	}
}

func (d driver) stage(ctx context.Context, c *claim.Claim, move claim.Moving) error {
	failpoint.Pause(ctx, "staging", c.Name)
	if err := d.hosts.CarryOut(ctx, c, move.To); err != nil {
		return err
	}
	runs := func() bool { return !d.hosts.Describe(ctx, c)[0].Running.IsZero() }
	// A sleeper that stays in its region is not fetched until it wakes.
	if target, _ := d.cluster.State().Node(move.To.Node); move.Region != c.Region || runs() {
		_ = d.hosts.CopyAhead(ctx, c, target) // without it, only the pause is longer
	}
	return commit.Do(ctx, d.cluster, state.Cut{Host: state.RefOf(c), ID: move.ID, Probe: runs()})
}

func (d driver) flip(ctx context.Context, c *claim.Claim) error {
	failpoint.Pause(ctx, "cutting", c.Name)
	stop, _, err := d.hosts.Prove(ctx, state.RefOf(c), c.TransitionFence())
	if err != nil {
		return err
	}
	failpoint.Pause(ctx, "cut", c.Name)
	return commit.Do(ctx, d.cluster, state.Flip{Host: state.RefOf(c), Stop: stop})
}
