package queue

import (
	"fmt"
	"slices"
	"strconv"
)

// Vote is what one source says of an operation.
type Vote struct {
	Source Source
	// Wants is false once the source has withdrawn the operation, or points at another.
	Wants bool
	// Hold is set while the source keeps it back.
	Hold *Blocker
}

// Blocker says why an operation waits.
type Blocker struct {
	Code, Message string
	// Clears is true if it goes away without an operator.
	Clears bool
	// Label names what blocks, and Link is its path in the API.
	Label, Link string
}

// The codes of blockers.
const (
	Capacity     = "capacity"
	Held         = "held"
	Conflict     = "operation-conflict"
	BetaWork     = "beta-work"
	CampaignWork = "campaign-work"
	Transition   = "transition"
	Canary       = "canary"
	Concurrency  = "concurrency"
)

// Facts is all that bears on one waiting operation.
type Facts struct {
	Votes []Vote
	// Others holds the host's other live operations.
	Others []Operation
	// Stopped is set if the host's operator has stopped it.
	Stopped bool
	// Each of the rest is set while it applies to the host: no room on its node, a
	// beta that includes it, a campaign that is yet to queue its step, and a limit of its rollout.
	Capacity, Beta, Campaign, Limit *Blocker
}

// Decision is to cancel an operation for a reason, to wait for a blocker, or with neither to start it.
type Decision struct {
	Cancel  string
	Blocker *Blocker
}

// Decide judges a waiting operation. Each blocker is either outside the queue
// or an operation that comes strictly before this one, so none form a cycle.
func Decide(op Operation, f Facts) Decision {
	if decision := poll(op, f); decision != (Decision{}) {
		return decision
	}
	if op.Action == Destroy {
		return Decision{Blocker: conflict(f.Others, func(other Operation) bool {
			return other.State == Running || other.State == AwaitingHealth && other.Action != Rebuild
		}, f.Limit)}
	}
	if f.Capacity != nil {
		return Decision{Blocker: f.Capacity}
	}
	outside := f.Limit
	switch rank := op.Rank(); {
	case rank > ranks[Beta] && f.Beta != nil && !op.asked(Beta):
		outside = f.Beta
	case rank > ranks[Campaign] && f.Campaign != nil && !op.asked(Campaign):
		outside = f.Campaign
	}
	return Decision{Blocker: conflict(f.Others, func(other Operation) bool { return other.Started() || other.Before(op) }, outside)}
}

func (o Operation) asked(kind Kind) bool {
	return slices.ContainsFunc(o.Sources, func(s Source) bool { return s.Kind == kind })
}

// poll counts the votes. Those of the watchdog decide for all others.
func poll(op Operation, f Facts) Decision {
	if len(op.Sources) == 0 {
		return Decision{}
	}
	if f.Stopped && (op.asked(Watchdog) || op.Rank() == ranks[Maintenance]) {
		return Decision{Cancel: "its operator has stopped the host"}
	}
	wanted := false
	for _, vote := range f.Votes {
		if op.asked(Watchdog) && vote.Source.Kind != Watchdog {
			continue
		}
		if vote.Hold != nil {
			return Decision{Blocker: vote.Hold}
		}
		wanted = wanted || vote.Wants
	}
	if !wanted {
		return Decision{Cancel: "its requester withdrew or replaced it"}
	}
	return Decision{}
}

// conflict returns the first operation in the way, or else otherwise.
func conflict(others []Operation, inTheWay func(Operation) bool, otherwise *Blocker) *Blocker {
	var first *Operation
	for i, other := range others {
		if inTheWay(other) && (first == nil || !first.Started() && (other.Started() || other.Before(*first))) {
			first = &others[i]
		}
	}
	if first == nil {
		return otherwise
	}
	id := strconv.FormatUint(first.ID, 10)
	return &Blocker{
		Code: Conflict, Message: fmt.Sprintf("operation %s (%s, %s) goes first", id, first.Action, first.State),
		Clears: true, Label: "operation " + id, Link: "/v1/operations/" + id,
	}
}
