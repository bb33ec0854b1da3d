package claim

import "torpor/internal/core/buildid"

// RolloutHold says that rollouts reach a host only once an operator releases it. The zero value is no rollout hold.
type RolloutHold string

// Once ends with the first release. EveryRollout stays, so each build needs a release of its own.
const (
	Once         RolloutHold = "held"
	EveryRollout RolloutHold = "manual"
)

// HoldsBack reports whether an operator has yet to let a build reach the host.
func (c Claim) HoldsBack(build buildid.ID) bool { return c.Hold != "" && c.Released != build }

// ResetRestarts lets a host that the watchdog has given up on run again, with a fresh budget.
func (c Claim) ResetRestarts() Claim {
	c.Exhausted, c.Restarts = false, nil
	return c
}

// TakesBuilds reports whether a rollout or a beta may swap the host.
func (c Claim) TakesBuilds() bool {
	return !c.Leaving() && !c.Fence.Raised() && !c.Stopped && c.Pin.IsZero()
}
