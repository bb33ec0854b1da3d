// Package rollout decides how a build reaches an app's hosts.
package rollout

import (
	"slices"
	"time"

	"torpor/internal/core/buildid"
)

// Phase is how far a rollout has come.
type Phase string

// A build is tried on a canary. Only once it has settled there does it become
// the app's build, and the other awake hosts swap to it.
const (
	Trying      Phase = "trying"
	Swapping    Phase = "swapping"
	Done        Phase = "done"
	Failed      Phase = "failed"
	RollingBack Phase = "rolling-back"
	RolledBack  Phase = "rolled-back"
)

// Rollout is an app's most recent deploy, change of variables, or retry.
type Rollout struct {
	ID     string
	Build  buildid.ID
	Phase  Phase
	Paused bool
	// Planned is set once the hosts that were awake have their places in the queue.
	Planned bool
	// First names the host that the deploy wants as its canary, and Canary is the incarnation that is.
	First, Canary string
	// NewHost is the incarnation of the host that the deploy created, if any.
	NewHost string
	// Swapped counts the hosts on which the build has passed.
	Swapped int
	// Skipped lists the incarnations that could not take it, through no fault of the build.
	Skipped               []string
	StartedAt, PromotedAt time.Time
	// FailedOn, Reason and Message tell of the failure, or of the last host that was skipped for one.
	FailedOn string
	Reason   string
	Message  string
}

// Spreading reports whether the build is on its way to hosts.
func (r Rollout) Spreading() bool { return r.Phase == Trying || r.Phase == Swapping }

// Carries reports whether the build may still reach hosts: sleepers, and hosts under a rollout hold, take it after the rest.
func (r Rollout) Carries() bool { return r.Spreading() || r.Phase == Done }

// Active reports whether the rollout still has work to do.
func (r Rollout) Active() bool { return r.Spreading() || r.Phase == RollingBack }

// Promoted reports whether the build has become the app's.
func (r Rollout) Promoted() bool { return !r.PromotedAt.IsZero() }

// Skip leaves a host out of the rollout.
func (r Rollout) Skip(incarnation string) Rollout {
	if !slices.Contains(r.Skipped, incarnation) {
		r.Skipped = append(slices.Clip(r.Skipped), incarnation)
	}
	if r.Phase == Trying && r.Canary == incarnation {
		r.Canary = ""
	}
	return r
}

// OverOwnLimit is the reason of a host that ran out of a memory limit of its own, which is lower than the build's.
const OverOwnLimit = "over-own-limit"

// Entry is the failure of a build on one host. Unless it is HostOnly, the build spreads no further.
type Entry struct {
	Build   buildid.ID
	Host    string
	Overlap bool
	// Reason is a word from a fixed list.
	Reason string
	// Attempt counts the build's failures. A retry names it.
	Attempt              uint64
	PromotedAt, FailedAt time.Time
	// HostOnly is set if the entry keeps the build from its own host alone. At most one entry of a build lacks it.
	HostOnly bool
	// Variables names the app's variables that are to blame. It is empty if the build's content is.
	Variables []string
}
