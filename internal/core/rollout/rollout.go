// Package rollout decides how a build reaches an app's hosts.
package rollout

import "time"

// Phase is how far a rollout has come.
type Phase string

// A build is tried on one host. Only when it passes there does it become the
// app's build, and the other awake hosts swap to it.
const (
	Trying   Phase = "trying"
	Swapping Phase = "swapping"
	Done     Phase = "done"
	Failed   Phase = "failed"
)

// Rollout is an app's most recent deploy.
type Rollout struct {
	ID      string
	Build   string
	Phase   Phase
	Swapped int
	// NewHost is the incarnation of the host that the deploy created, if any.
	NewHost   string
	StartedAt time.Time
	// FailedOn, Reason and Message are set in the phase Failed.
	FailedOn string
	Reason   string
	Message  string
}

// Outcome is how one swap ended.
type Outcome string

// A swap is skipped when the host, not the build, stood in the way.
const (
	Passed  Outcome = "passed"
	Skipped Outcome = "skipped"
	Broke   Outcome = "broke"
)

// Result is an outcome, with its reason if the build broke.
type Result struct {
	Outcome Outcome
	Reason  string
	Message string
}

// Active reports whether the rollout still has work to do.
func (r Rollout) Active() bool { return r.Phase == Trying || r.Phase == Swapping }

// Promoted reports whether the phase is one in which hosts start the new build.
func (r Rollout) Promoted() bool { return r.Phase == Swapping || r.Phase == Done }

// After returns the rollout once a swap on host has ended.
func (r Rollout) After(host string, result Result) Rollout {
	switch result.Outcome {
	case Passed:
		r.Phase = Swapping
		r.Swapped++
	case Broke:
		r.Phase, r.FailedOn, r.Reason, r.Message = Failed, host, result.Reason, result.Message
	case Skipped:
	}
	return r
}

// Finish returns the rollout once its phase has no host left. A build that no
// host could try still goes through Swapping, for any that woke meanwhile.
func (r Rollout) Finish() Rollout {
	if r.Phase == Trying {
		r.Phase = Swapping
	} else {
		r.Phase = Done
	}
	return r
}
