package claim

import (
	"torpor/internal/core/fault"

	"torpor/internal/core/buildid"
)

// Restoring puts the host's data back to an earlier point.
type Restoring struct {
	Tag
	Point Position
	// Build is set if the restore takes the host back from that build. If it
	// undoes a trial, it is not needed unless the data bears that trial's mark.
	Build  buildid.ID
	Undoes string
}

// Kind names the transition.
func (Restoring) Kind() string { return "restoring" }

// TakeEpoch hands out a number that no earlier attempt has uploaded under.
func (c Claim) TakeEpoch(by Holder, id string) (Claim, error) {
	if err := c.heldBy(by); err != nil {
		return c, err
	}
	if _, parked := c.Transition.(Parking); parked {
		return c, c.busy(fault.Conflict)
	}
	if c.AttemptID != id {
		c.Attempt, c.AttemptID = c.Attempt+1, id
	}
	return c, nil
}

// CommitEpoch makes the newest attempt the source, in place of the epoch that
// its data came from. Given the id of a restore, it ends that restore too.
func (c Claim) CommitEpoch(by Holder, base Position, replaces uint64, restore string) (Claim, error) {
	if err := c.heldBy(by); err != nil || c.Source.Epoch == base.Epoch {
		return c, err
	}
	if _, landing := c.Landing(); landing {
		return c, c.busy(fault.Stale)
	}
	if base.Epoch != c.Attempt || c.AttemptID == "" || replaces != c.Source.Epoch {
		return c, fault.New(fault.Stale, "%s is at epoch %d with attempt %d, so epoch %d cannot replace epoch %d",
			c.Name, c.Source.Epoch, c.Attempt, base.Epoch, replaces)
	}
	if restore != "" {
		if _, err := at[Restoring](c, restore); err != nil {
			return c, err
		}
		c.Transition = nil
	}
	c.Source = base
	return c, nil
}

// Advance notes a round that the store has. The position never goes back.
func (c Claim) Advance(by Holder, saved Position) (Claim, error) {
	if err := c.heldBy(by); err != nil {
		return c, err
	}
	if saved.Epoch != c.Source.Epoch {
		return c, fault.New(fault.Stale, "%s is at epoch %d, not %d", c.Name, c.Source.Epoch, saved.Epoch)
	}
	c.Source.Round = max(c.Source.Round, saved.Round)
	return c, nil
}

// BeginRestore starts a restore as the claim's transition. It refuses a fenced host, since the
// fence's owner counts on the data staying as it is.
func (c Claim) BeginRestore(id string, point Position) (Claim, error) {
	switch {
	case c.TransitionFence().Owner == id:
		return c, nil
	case c.Transition != nil:
		return c, c.busy(fault.Conflict)
	case c.Fence.Raised():
		return c, fault.New(fault.Fenced, "%s is fenced at %s", c.Name, c.Fence)
	}
	c.Transition, c.GivenUp = Restoring{Tag: c.nextTag(id), Point: point}, ""
	return c, nil
}

// AbandonRestore ends the transition and leaves the data as it was. With no reason, no restore was needed.
func (c Claim) AbandonRestore(id, why string) (Claim, error) {
	restoring, err := at[Restoring](c, id)
	if err != nil {
		return c, err
	}
	if why != "" && !restoring.Build.IsZero() && restoring.Build != c.Base() {
		// The data stays as that build left it.
		c.BoundTo, c.Last = restoring.Build, &Trial{Build: restoring.Build, From: c.Base(), Point: restoring.Point}
	}
	c.Transition, c.GivenUp = nil, why
	return c, nil
}
