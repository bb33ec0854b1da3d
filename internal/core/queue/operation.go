// Package queue decides whose turn it is among the planned work on one host.
package queue

import (
	"slices"
	"time"
)

// Action is what an operation does to its host.
type Action string

// The actions. Swap takes the host to the build and the variables that it is meant to have.
const (
	Start   Action = "start"
	Stop    Action = "stop"
	Restart Action = "restart"
	Swap    Action = "rebuild"
	Destroy Action = "destroy"
)

// State is how far an operation has come.
type State string

// The states.
const (
	Waiting        State = "waiting"
	Running        State = "running"
	AwaitingHealth State = "awaiting-health"
	Done           State = "done"
	Failed         State = "failed"
	Cancelled      State = "cancelled"
)

// Kind is a kind of source.
type Kind string

// The kinds of source. An operation that an operator asked for has none.
const (
	Beta        Kind = "beta"
	Rollout     Kind = "campaign"
	Watchdog    Kind = "watchdog"
	Maintenance Kind = "maintenance"
)

// Source is something that asked for an operation, and votes on whether it may run.
type Source struct {
	Kind Kind
	// ID is that of a beta or a rollout, or the kind of an incident or a job.
	ID string
	// Closed is set if an incident is over.
	Closed bool
}

// Operation is planned work on one life of a hostname.
type Operation struct {
	// ID grows with age.
	ID                     uint64
	Host, Incarnation, App string
	Action                 Action
	State                  State
	Sources                []Source
	// Key is the caller's own name for it, if it has one.
	Key string
	// Purge and IfUnused are those of a destroy.
	Purge, IfUnused bool
	// Code and Message say why it failed or was cancelled. An operation that found no slot waits again, with the code Capacity.
	Code, Message      string
	CreatedAt, EndedAt time.Time
}

// Started reports whether the operation has its turn.
func (o Operation) Started() bool { return o.State == Running || o.State == AwaitingHealth }

// Live reports whether the operation is not over.
func (o Operation) Live() bool { return o.State == Waiting || o.Started() }

// From reports whether a source asked for the operation.
func (o Operation) From(source Source) bool { return slices.Contains(o.Sources, source) }

// Asked reports whether any source of a kind asked for the operation.
func (o Operation) Asked(kind Kind) bool {
	return slices.ContainsFunc(o.Sources, func(s Source) bool { return s.Kind == kind })
}

// Incident returns the kind of the watchdog's incident, if that is open and its operation has not begun.
func (o Operation) Incident() (kind string, open bool) {
	for _, source := range o.Sources {
		if source.Kind == Watchdog && !source.Closed {
			return source.ID, o.State == Waiting
		}
	}
	return "", false
}

// Immediate reports whether it is an operator's stop or start. Those change the claim
// when they are asked for, so that no beta or rollout hold can keep a host running against its operator's word.
func (o Operation) Immediate() bool {
	return len(o.Sources) == 0 && (o.Action == Stop || o.Action == Start)
}

// urgency is above zero for the operations that go before any rank.
func (o Operation) urgency() int {
	switch {
	case o.Action == Destroy:
		return 2
	case o.Immediate():
		return 1
	}
	return 0
}

const manualRank = 2

var ranks = map[Kind]int{Beta: 0, Rollout: 1, Watchdog: 2, Maintenance: 3}

// Rank orders operations, lowest first.
func (o Operation) Rank() int {
	if len(o.Sources) == 0 {
		return manualRank
	}
	rank := ranks[Maintenance]
	for _, source := range o.Sources {
		if source.Kind == Watchdog {
			return ranks[Watchdog]
		}
		rank = min(rank, ranks[source.Kind])
	}
	return rank
}

// Before reports whether o goes ahead of other, if neither has started.
func (o Operation) Before(other Operation) bool {
	if o.urgency() != other.urgency() {
		return o.urgency() > other.urgency()
	}
	return o.Rank() < other.Rank() || o.Rank() == other.Rank() && o.ID < other.ID
}
