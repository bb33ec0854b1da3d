package lifecycle

import (
	"torpor/internal/core/fault"

	"torpor/internal/core/buildid"
)

// Status is a host as an operator sees it.
type Status struct {
	// State is asleep, waking, awake, frozen, hibernated, working, stopping or down.
	State string
	// SleepsForRollouts is set for a hibernated host that stops by itself when it has another build to start.
	SleepsForRollouts bool
	// Reason says why the state is down.
	Reason string
	// Running is the build that is waking or awake.
	Running buildid.Start
	// Uncertain is true unless the host's processes are proven gone.
	Uncertain bool
	Failure   Failure
}

// Down is the state of a host that refuses wakes or whose last one failed.
const Down = "down"

// Status describes the host.
func (h Host) Status() Status {
	status := Status{State: string(h.phase), Uncertain: h.proof == "", Failure: h.health.Last}
	switch h.phase {
	case Waking, Awake:
		status.Running, status.SleepsForRollouts = h.build, h.sleepsForRollouts()
		if h.depth == hibernated {
			status.State = Hibernated
		} else if h.depth > running {
			status.State = Frozen
		}
	case Unproven:
		status.State, status.Reason = Down, "stop-unproven"
	case Asleep, Resting:
		status.State = string(Asleep)
		status.Reason = h.whyDown()
		if status.Reason != "" {
			status.State = Down
		}
	case Working, Stopping:
	}
	return status
}

func (h Host) whyDown() string {
	if h.plan.Denial != "" {
		return string(h.plan.Denial)
	}
	if h.plan.Withheld {
		return HeldDown
	}
	if h.health.Down && h.health.Last.Build == h.plan.Build {
		return string(h.health.Last.Reason)
	}
	return ""
}

// Admission returns how a quiet path of a host that is down is answered.
func (s Status) Admission() Admission {
	switch Reason(s.Reason) {
	case Crashed, HeldDown, Reason(fault.StopUnproven):
		return Admission{Mode: Refuse, Reason: s.Reason, RetryAfter: denialRetry}
	default:
		return Admission{Mode: Refuse, Reason: string(fault.WakeFailed), RetryAfter: denialRetry}
	}
}

// Describe returns the status of a host that has no actor.
func Describe(record Record, plan Plan) Status {
	return Host{phase: Asleep, plan: plan, proof: record.Proof, health: record.Health}.Status()
}
