package claim

import "torpor/internal/core/buildid"

// RolloutHold says that rollouts reach a host only at an operator's word. The zero value does not.
type RolloutHold string

// A release ends Once. EveryRollout outlasts it, and so needs one for each build.
const (
	Once         RolloutHold = "held"
	EveryRollout RolloutHold = "manual"
)

// HoldsBack reports whether an operator has yet to let a build reach the host.
func (c Claim) HoldsBack(build buildid.ID) bool { return c.Hold != "" && c.Released != build }

// Pardon lets a host that the watchdog has given up on run again, with a fresh budget.
func (c Claim) Pardon() Claim {
	c.Exhausted, c.Restarts = false, nil
	return c
}

// TakesBuilds reports whether a rollout or a beta may swap the host.
func (c Claim) TakesBuilds() bool {
	return !c.Leaving() && !c.Fence.Raised() && !c.Stopped && c.Pin.IsZero()
}
