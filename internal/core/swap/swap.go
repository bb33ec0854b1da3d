// Package swap decides the next step of a swap: the queued operation that
// brings one host to the build and the variables that it is meant to run.
//
// The rollout scheduler gathers the Facts, calls Next, and performs the Step.
// If that is an Ask, the holder's Answer goes to Answered for one more Step.
// A build that fails its trial ends the operation from the host's own node.
package swap

import (
	"fmt"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
)

// Facts is all that decides a swap's next step.
type Facts struct {
	Operation queue.Operation
	App       state.App
	Claim     *claim.Claim
	// Start is what the host would start if it woke now.
	Start  state.Start
	Report Report
}

// Report is what the host's holder says of the host.
type Report struct {
	// Unreachable is set if the holder did not answer. The other fields then mean nothing.
	Unreachable bool
	Stopping    bool
	// Running is zero if the host has no processes.
	Running buildid.Start
	// NoCapacity is set if the host needs a wake, and its node has no free slot.
	NoCapacity bool
}

// Suspended reports whether another transition, such as a move, must end first.
// Next then returns Wait whatever the Report, so the holder need not be asked for one.
func Suspended(c *claim.Claim) bool {
	_, swapping := c.Transition.(claim.Swapping)
	return c.Transition != nil && !swapping
}

// Next returns the step that the facts call for.
func Next(f Facts) Step {
	c, running := f.Claim, f.Report.Running
	switch {
	case Suspended(c), f.Report.Unreachable, c.Return != "":
		return Wait{}
	case f.denied() && f.App.Rollout.Paused && f.Operation.Asked(queue.Rollout):
		// The host may try the build once the rollout is resumed.
		return Wait{}
	case !f.Start.Trial && c.Base().IsZero() && !running.IsZero():
		// The host is on its first wake, and has no build to swap from yet.
		return Wait{}
	case f.denied():
		return Cancel{Code: fault.Conflict, Why: fmt.Errorf("%s may not try the build", c.Name)}
	case f.arrived():
		return Finish{}
	case f.Report.Stopping && !f.wakesSleeper():
		// The stop may be the first half of this very swap.
		return Wait{}
	case running.IsZero() && !f.wakesSleeper():
		return Cancel{Code: fault.Conflict, Why: fmt.Errorf("%s sleeps, and changes at its next wake", c.Name)}
	case f.Report.NoCapacity && c.Transition == nil:
		return Requeue{}
	}
	return Ask{Build: f.Start.ID(), IfEmpty: f.Operation.Asked(queue.Beta)}
}

// denied reports whether the operation aims at a build that the host has not passed and may not try.
func (f Facts) denied() bool {
	aim := f.App.Aim(f.Operation)
	return !f.Start.Trial && !aim.IsZero() && f.Claim.Good != aim
}

// arrived reports whether the host has nothing left to try, and runs its start or will at its next wake.
func (f Facts) arrived() bool {
	if f.Start.Trial {
		return false
	}
	asleep := f.Report.Running.IsZero()
	return f.Report.Running == f.Start.ID() || asleep && !f.Start.Withheld
}

// wakesSleeper reports whether the swap is worth a wake. Other sleepers change at their next request.
func (f Facts) wakesSleeper() bool {
	op, rollout := f.Operation, f.App.Rollout
	canary := rollout.Canary == f.Claim.Incarnation && op.Asked(queue.Rollout) && !rollout.Promoted()
	chosen := op.Asked(queue.Beta) || op.Asked(queue.Maintenance) || !f.Claim.Permit.Build.IsZero()
	return canary || chosen || f.Claim.Trial != nil
}
