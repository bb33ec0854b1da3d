package state

import (
	"cmp"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
)

// Plan returns what the node with the enrollment self must do with a host.
func (s *State) Plan(c *claim.Claim, self claim.Holder) lifecycle.Plan {
	return s.PlanFor(c, self, s.Start(c, true))
}

// PlanFor is Plan with the choice of what to start given.
func (s *State) PlanFor(c *claim.Claim, self claim.Holder, start Start) lifecycle.Plan {
	plan := lifecycle.Plan{Holder: self, Build: start.ID(), Trial: start.Trial, Withheld: start.Withheld, Keeps: c.Base()}
	if start.Build != nil {
		cfg := c.Config(start.Build.Config)
		plan.Keeps, plan.Overlap = cmp.Or(plan.Keeps, start.Build.ID), start.Trial && s.mayOverlap(c, cfg)
		plan.Freeze, plan.Hibernate, plan.Idle = cfg.Freeze, cfg.Hibernate, cfg.Idle
		plan.OwnLimits = c.Overrides().Limits
	}
	move, moving := c.Transition.(claim.Moving)
	_, landing := c.Landing()
	// Requests wait at the source until the move is over, one way or the other.
	waitsForLanding := landing && c.Holder == self
	if c.Executor() != self && !waitsForLanding || !s.Standing(self) {
		plan.Denial, plan.Trial = lifecycle.Elsewhere, false
		return plan
	}
	switch t := c.Transition.(type) {
	case claim.Restoring:
		plan.Paused, plan.Undo = true, !t.Build.IsZero()
	case claim.Creating:
		plan.Paused, plan.InTransit = true, true
	case claim.Relocating:
		plan.Paused, plan.InTransit, plan.Cut = true, true, c.TransitionFence()
	}
	if moving && c.Holder != self {
		plan.Paused, plan.InTransit = !move.Probe, true
	} else if moving && move.Phase != claim.Staging {
		plan.Paused, plan.InTransit, plan.Cut = true, true, c.TransitionFence()
	}
	plan.Denial, plan.Fence = s.Denial(c)
	return plan
}

// Denial returns why a host may not run on any node, and the fence behind that if there is one.
func (s *State) Denial(c *claim.Claim) (lifecycle.Denial, claim.Fence) {
	_, creating := c.Transition.(claim.Creating)
	switch {
	case c.Leaving():
		return lifecycle.Deleting, c.TransitionFence()
	case c.Fence.Raised():
		return lifecycle.Fenced, c.Fence
	case c.Stopped:
		return lifecycle.Stopped, claim.Fence{}
	}
	switch start := s.Start(c, true); {
	case start.Build == nil && !creating:
		return lifecycle.NoBuild, claim.Fence{}
	case c.Exhausted && !start.Trial:
		// Another build, or other variables, may fix the app.
		return lifecycle.Exhausted, claim.Fence{}
	}
	return "", claim.Fence{}
}

// mayOverlap is false if the next build has another user than the present one, since it would take the data from under that.
func (s *State) mayOverlap(c *claim.Claim, next config.Config) bool {
	if next.Rollout.Swap != config.SwapOverlap {
		return false
	}
	base, built := s.Build(c.Base())
	return !built || base.Config.HasImage() == next.HasImage() && base.Config.Image.UID == next.Image.UID
}
