// Package claim decides how a host's entry in the replicated state may change.
package claim

import (
	"torpor/internal/core/buildid"
	"torpor/internal/core/fault"
)

// Holder is one unbroken membership of one node.
type Holder struct {
	Node       string
	Enrollment uint64
}

// Claim says who may run one life of a hostname, and what is happening to it.
// Its parts are embedded, and are stored as one flat message.
type Claim struct {
	Identity  `codec:"inline"`
	Placement `codec:"inline"`
	Builds    `codec:"inline"`
	Variables `codec:"inline"`
	Terms     `codec:"inline"`
	Data      `codec:"inline"`
	Control   `codec:"inline"`
	// Version counts the changes to the claim.
	Version uint64
	// Transition is the one change that is under way, or nil.
	Transition Transition
	// Duties is the work that nodes and regions still owe the host.
	Duties []Duty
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
	c.Stopped = stopped
	if !stopped {
		c = c.ResetRestarts()
	}
	return c, nil
}

// EnvPending reports whether the host's own variables have changed since they last passed.
func (c Claim) EnvPending() bool { return c.EnvRevision != c.GoodRevision }

// MarkGood notes that a host's first build passed its probe, with that revision of its variables.
func (c Claim) MarkGood(by Holder, build buildid.ID, revision uint64) (Claim, error) {
	if err := c.heldBy(by); err != nil {
		return c, err
	}
	if c.Leaving() {
		return c, c.busy(fault.Conflict)
	}
	if !c.Base().IsZero() && c.Good != build || c.Trial != nil {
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
