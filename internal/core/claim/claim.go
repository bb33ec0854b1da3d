// Package claim decides how a host's entry in the replicated state may change.
package claim

import (
	"time"

	"torpor/internal/core/fault"
)

// Holder is one unbroken membership of one node.
type Holder struct {
	Node       string
	Enrollment uint64
}

// Claim says who may run one life of a hostname, and what is happening to it.
type Claim struct {
	Name        string
	App         string
	Incarnation string
	// Aliases are the host's other names, in order.
	Aliases []string
	// Serial is never reused, so that a uid derived from it is the host's alone.
	Serial uint64
	// Version counts the changes to the claim.
	Version uint64
	Region  string
	// Holder is zero while no node has the host, as after a recovery.
	Holder Holder
	// Good is the last build that passed here, and GoodEnv the host's own variables that did.
	Good         string
	GoodEnv      []Variable
	GoodRevision uint64
	// Trial is what is being tried, and Last the trial that brought the present build.
	Trial, Last *Trial
	// Held is a build that has failed or is withdrawn, but whose data the host has.
	Held string
	// Return is set while a rollback has yet to take the host from that build.
	Return Way
	Pin    string
	Permit Permit
	// Hold keeps rollouts from the host, except that of the build Released.
	Hold     RolloutHold
	Released string
	// Restarts dates the watchdog's latest. Exhausted is set once they were too many, and the host is down.
	Restarts  []time.Time
	Exhausted bool
	// Used is committed before the first request is admitted.
	Used bool
	// Source is the epoch that holds the data, and a round that is known to be
	// saved in it. A restore below that round is refused.
	Source Position
	// Attempt is the highest epoch handed out, and AttemptID says to which call.
	// That is empty once the attempt can no longer be committed.
	Attempt   uint64
	AttemptID string
	// GivenUp is why the last restore in place, or move, was given up.
	GivenUp string
	Stopped bool
	// Env holds the host's own variables, in name order.
	// EnvRevision counts their changes, and EnvError is why the last one failed.
	Env         []Variable
	EnvRevision uint64
	EnvError    string
	// Fence is the operator's. A transition has one of its own.
	Fence      Fence
	Transition Transition
	Duties     []Duty
	// Visited names the other nodes that may hold a log or a folder set aside.
	Visited []string
	// Lost lists the last few holders that were fenced while they had the host.
	Lost      []Holder
	CreateKey string
	CreatedAt time.Time
}

// Executor returns the one node that may act on the host.
func (c Claim) Executor() Holder {
	if move, ok := c.Landing(); ok {
		return move.To
	}
	return c.Holder
}

// Leaving reports whether the host is being deleted.
func (c Claim) Leaving() bool {
	switch c.Transition.(type) {
	case Deleting, Parking:
		return true
	}
	return false
}

// SetStopped makes the host refuse wakes, or accept them again.
func (c Claim) SetStopped(stopped bool) (Claim, error) {
	if c.Leaving() {
		return c, c.busy(fault.Conflict)
	}
	if c.Stopped = stopped; !stopped {
		c = c.Pardon()
	}
	return c, nil
}

// EnvPending reports whether the host's own variables have changed since they last passed.
func (c Claim) EnvPending() bool { return c.EnvRevision != c.GoodRevision }

// MarkGood notes that a host's first build passed its probe, with that revision of its variables.
func (c Claim) MarkGood(by Holder, build string, revision uint64) (Claim, error) {
	if err := c.heldBy(by); err != nil {
		return c, err
	}
	if c.Leaving() {
		return c, c.busy(fault.Conflict)
	}
	if c.Base() != "" && c.Good != build || c.Trial != nil {
		return c, fault.New(fault.Stale, "%s has run another build meanwhile", c.Name)
	}
	if revision == c.EnvRevision {
		c.GoodEnv, c.GoodRevision = c.Env, revision
	}
	c.Good, c.Used = build, true
	return c, nil
}

func (c Claim) heldBy(by Holder) error {
	if has := c.Executor(); by != has || by == (Holder{}) {
		return fault.New(fault.Stale, "%s is held by node %s (enrollment %d), not by %s (enrollment %d)",
			c.Name, has.Node, has.Enrollment, by.Node, by.Enrollment)
	}
	return nil
}

func (c Claim) busy(code fault.Code) error {
	return fault.New(code, "%s is in the middle of a transition (%s); try again when it is over", c.Name, c.Transition.Kind())
}
