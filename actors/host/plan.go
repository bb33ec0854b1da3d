package host

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

// plan reads what s asks of the host that c describes.
func (d *Directory) plan(s *state.State, c *claim.Claim) lifecycle.Plan {
	plan := lifecycle.Plan{Holder: d.cfg.Self, MaxBusy: d.cfg.MaxBusy}
	build, built := s.Installed(c)
	if built {
		plan.Build, plan.Idle = build.ID, build.Config.Idle
	}
	_, plan.Trial = c.Transition.(claim.Swapping)
	_, plan.Paused = c.Transition.(claim.Restoring)
	switch {
	case c.Leaving():
		plan.Bar, plan.Fence = lifecycle.Deleting, c.TransitionFence()
	case c.Fence.Held():
		plan.Bar, plan.Fence = lifecycle.Fenced, c.Fence
	case d.closing.Load():
		plan.Bar = lifecycle.ShuttingDown
	case c.Stopped:
		plan.Bar = lifecycle.Stopped
	case !built:
		plan.Bar = lifecycle.NoBuild
	}
	return plan
}
