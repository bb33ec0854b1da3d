// Package beta decides how a build is tried on chosen hosts before the rest of its app gets it.
package beta

import (
	"slices"
	"time"

	"torpor/internal/core/buildid"
)

// Phase is how far a beta has come.
type Phase string

// The phases. The hosts of a beta that has failed keep its build until it is cancelled or replaced.
const (
	Running   Phase = "running"
	Ready     Phase = "ready-to-promote"
	Failed    Phase = "failed"
	Promoted  Phase = "promoted"
	Cancelled Phase = "cancelled"
)

// Stage is how far one of its hosts has come.
type Stage string

// The stages. A host has left if its swap was cancelled or has failed.
const (
	AwaitingEmpty  Stage = "awaiting-empty"
	Restarting     Stage = "restarting"
	AwaitingHealth Stage = "awaiting-health"
	Serving        Stage = "serving"
	Left           Stage = "left"
)

// Host is one host's part in a beta.
type Host struct {
	Name, Incarnation string
	Stage             Stage
	// Operation is its swap.
	Operation uint64
	// Empty is set once it has been seen with nothing in flight.
	Empty bool
	// Since is when it reached its stage.
	Since time.Time
}

// Plan is what must pass, once every host serves the build, before it may be promoted.
type Plan struct {
	Soak time.Duration
	// Test is a shell command that runs on each host after the soak.
	Test string
}

// Beta is an app's most recent beta. The zero value means that it has had none.
type Beta struct {
	ID     string
	Build  buildid.ID
	Phase  Phase
	Paused bool
	Hosts  []Host
	Plan   Plan
	// SoakEnds is set while the soak runs, and Soaked is what was done of it before.
	SoakEnds  time.Time
	Soaked    time.Duration
	StartedAt time.Time
	// FailedOn, Reason and Message tell of the failure.
	FailedOn, Reason, Message string
}

// Live reports whether the beta has its hosts to itself.
func (b Beta) Live() bool { return b.Phase == Running || b.Phase == Ready }

// Open reports whether the beta has been neither promoted nor cancelled.
func (b Beta) Open() bool { return b.Live() || b.Phase == Failed }

// Member returns a host's part, if the beta is live and the host has not left it.
func (b Beta) Member(incarnation string) (Host, bool) {
	if i := b.index(incarnation); b.Live() && i >= 0 && b.Hosts[i].Stage != Left {
		return b.Hosts[i], true
	}
	return Host{}, false
}

// Names reports whether the beta was started on a host, whatever has become of either.
func (b Beta) Names(incarnation string) bool { return b.index(incarnation) >= 0 }

func (b Beta) index(incarnation string) int {
	return slices.IndexFunc(b.Hosts, func(h Host) bool { return h.Incarnation == incarnation })
}

// Wants reports whether the beta still points at an operation, and wants it.
func (b Beta) Wants(incarnation string, operation uint64) bool {
	h, member := b.Member(incarnation)
	return member && h.Operation == operation && h.Stage != Serving
}

// PlanState is absent, active, paused, passed, or else failed or cancelled as its beta is.
func (b Beta) PlanState() string {
	switch {
	case b.Phase == Failed, b.Phase == Cancelled:
		return string(b.Phase)
	case b.Paused:
		return "paused"
	case b.Plan == Plan{}:
		return "absent"
	case b.Phase == Ready, b.Phase == Promoted:
		return "passed"
	}
	return "active"
}

// With returns the beta after a change to one of its hosts.
func (b Beta) With(h Host, now time.Time) Beta {
	i := b.index(h.Incarnation)
	if b.Hosts[i].Stage != h.Stage {
		h.Since = now
	}
	b.Hosts = slices.Clone(b.Hosts)
	b.Hosts[i] = h
	if !slices.ContainsFunc(b.Hosts, func(h Host) bool { return h.Stage != Left }) {
		return b.Fail(h.Name, "no-hosts", "every host has left the beta")
	}
	return b.goOn(now)
}

// Swapped reports whether no host has its swap still to come.
func (b Beta) Swapped() bool {
	return !slices.ContainsFunc(b.Hosts, func(h Host) bool { return h.Stage != Serving && h.Stage != Left })
}

func (b Beta) goOn(now time.Time) Beta {
	switch {
	case b.Phase != Running || b.Paused || !b.Swapped():
	case b.Plan == Plan{}:
		b.Phase = Ready
	case b.SoakEnds.IsZero():
		b.SoakEnds = now.Add(b.Plan.Soak - b.Soaked)
	}
	return b
}

// Pause keeps the build from further hosts and stops the soak's clock, or lets both go on.
func (b Beta) Pause(paused bool, now time.Time) Beta {
	b.Paused = paused
	if paused && !b.SoakEnds.IsZero() {
		b.Soaked, b.SoakEnds = b.Plan.Soak-max(b.SoakEnds.Sub(now), 0), time.Time{}
	}
	return b.goOn(now)
}

// Soaking reports whether the plan is under way, and how much of its soak is left.
func (b Beta) Soaking(now time.Time) (left time.Duration, underWay bool) {
	return max(b.SoakEnds.Sub(now), 0), b.Phase == Running && !b.SoakEnds.IsZero()
}

// End moves the beta to a phase in which no plan runs.
func (b Beta) End(phase Phase) Beta {
	b.Phase, b.Paused, b.SoakEnds = phase, false, time.Time{}
	return b
}

// Fail ends a live beta.
func (b Beta) Fail(host, reason, message string) Beta {
	if !b.Live() {
		return b
	}
	b.FailedOn, b.Reason, b.Message = host, reason, message
	return b.End(Failed)
}
