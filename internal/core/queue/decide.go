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
	// Hold is set while the source keeps the operation back.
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
	Capacity      = "capacity"
	Held          = "held"
	Conflict      = "operation-conflict"
	BetaWork      = "beta-work"
	RolloutWork   = "campaign-work"
	Transition    = "transition"
	AwaitingEmpty = "awaiting-empty"
	Canary        = "canary"
	Concurrency   = "concurrency"
)

// Facts is all that bears on one operation, apart from the others on its host.
type Facts struct {
	Votes []Vote
	// Stopped is set if the host's operator has stopped it.
	Stopped bool
	// Each of the rest is set while it applies to the host: no slot on its node, a beta that
	// includes it, a rollout that is yet to queue its step, and a limit of the operation's source.
	Capacity, Beta, Rollout, Limit *Blocker
}

// Case is a live operation with its facts.
type Case struct {
	Operation
	Facts
}

// Decision is to cancel an operation for a reason, to wait for a blocker, or with neither to start it.
type Decision struct {
	Cancel  string
	Blocker *Blocker
}

// Clears reports whether the operation needs nothing from an operator.
func (d Decision) Clears() bool { return d.Blocker == nil || d.Blocker.Clears }

// Decide judges one waiting operation among all the live ones of its host. Each blocker is
// either outside the queue or an operation that comes strictly before this one, so none form a cycle.
func Decide(id uint64, host []Case) Decision {
	i := slices.IndexFunc(host, func(c Case) bool { return c.ID == id })
	if i < 0 {
		return Decision{Cancel: "it is not in the queue"}
	}
	op := host[i]
	if decision := op.poll(); decision != (Decision{}) {
		return decision
	}
	if op.Capacity != nil && op.Action != Destroy {
		return Decision{Blocker: op.Capacity}
	}
	if first, blocked := op.firstInTheWay(host); blocked {
		number := strconv.FormatUint(first.ID, 10)
		return Decision{Blocker: &Blocker{
			Code: Conflict, Message: fmt.Sprintf("operation %s (%s, %s) goes first", number, first.Action, first.State),
			Clears: first.Started() || Decide(first.ID, host).Clears(), Label: "operation " + number, Link: "/v1/operations/" + number,
		}}
	}
	rank := op.Rank()
	switch {
	case op.urgency() > 0:
	case rank > ranks[Beta] && op.Beta != nil && !op.Asked(Beta):
		return Decision{Blocker: op.Beta}
	case rank > ranks[Rollout] && op.Rollout != nil && !op.Asked(Rollout):
		return Decision{Blocker: op.Rollout}
	}
	return Decision{Blocker: op.Limit}
}

// poll counts the votes. Those of the watchdog decide for all others.
func (c Case) poll() Decision {
	switch {
	case c.Stopped && (c.Asked(Watchdog) || c.Rank() == ranks[Maintenance] || c.Action == Restart):
		return Decision{Cancel: "its operator has stopped the host"}
	case c.Immediate() && c.Stopped != (c.Action == Stop):
		return Decision{Cancel: "a later stop or start has replaced it"}
	case len(c.Sources) == 0:
		return Decision{}
	}
	wanted := false
	for _, vote := range c.Votes {
		if c.Asked(Watchdog) && vote.Source.Kind != Watchdog {
			continue
		}
		if vote.Hold != nil {
			return Decision{Blocker: vote.Hold}
		}
		wanted = wanted || vote.Wants
	}
	switch {
	case wanted:
		return Decision{}
	case c.Asked(Watchdog):
		return Decision{Cancel: "its incident has closed"}
	}
	return Decision{Cancel: "its requester withdrew or replaced it"}
}

func (c Case) firstInTheWay(host []Case) (first Case, found bool) {
	for _, other := range host {
		if other.ID == c.ID || !other.blocks(c) {
			continue
		}
		goesEarlier := other.Started() || other.Before(first.Operation)
		if !found || !first.Started() && goesEarlier {
			first, found = other, true
		}
	}
	return first, found
}

func (c Case) blocks(op Case) bool {
	switch {
	case op.Action == Destroy:
		return c.State == Running || c.State == AwaitingHealth && c.Action != Swap
	case c.Started():
		return true
	}
	// A policy that forbids the watchdog to act leaves the host to others.
	votes := c.poll()
	return c.Before(op.Operation) && votes.Cancel == "" && (votes.Blocker == nil || !c.Asked(Watchdog))
}
