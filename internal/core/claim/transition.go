package claim

import (
	"slices"

	"torpor/internal/core/fault"
)

// Transition is the one change that a claim can have under way. A serving claim has none.
type Transition interface {
	Kind() string
	Fence() Fence
}

// Tag identifies a transition.
type Tag struct {
	ID string
	// Since is the version of the claim that the transition began with.
	Since uint64
}

// Fence is the fence with which the transition closes admission.
func (t Tag) Fence() Fence { return Fence{Generation: t.Since, Owner: t.ID} }

// Creating waits for the host's record to reach the store.
type Creating struct{ Tag }

// Swapping lasts from the point before a trial until clients are admitted.
type Swapping struct{ Tag }

// Deleting waits for evidence that the host has stopped.
type Deleting struct {
	Tag
	Purge bool
}

// Parking keeps the name taken until every duty is done.
type Parking struct {
	Tag
	Purge bool
}

// Kind names the transition.
func (Creating) Kind() string { return "creating" }

// Kind names the transition.
func (Swapping) Kind() string { return "swapping" }

// Kind names the transition.
func (d Deleting) Kind() string {
	if d.Purge {
		return "purging"
	}
	return "deleting"
}

// Kind names the transition.
func (Parking) Kind() string { return "parking" }

// Stop is a holder's statement that a host's processes are gone, as it enters the log.
type Stop struct {
	By    Holder
	Fence Fence
	// Saved is the host's newest point, which the store has.
	Saved Position
}

// TransitionFence returns the fence of the current transition, if there is one.
func (c Claim) TransitionFence() Fence {
	if c.Transition == nil {
		return Fence{}
	}
	return c.Transition.Fence()
}

func (c Claim) nextTag(id string) Tag { return Tag{ID: id, Since: c.Version + 1} }

// at returns the claim's transition if it is a T with the given id.
func at[T Transition](c Claim, id string) (T, error) {
	current, ok := c.Transition.(T)
	if !ok || current.Fence().Owner != id {
		return current, fault.New(fault.Stale, "%s is not at that step of transition %s", c.Name, id)
	}
	return current, nil
}

// CompleteCreate opens a host whose record is in the store.
func (c Claim) CompleteCreate(id string) (Claim, error) {
	if _, err := at[Creating](c, id); err != nil {
		return c, err
	}
	c.Transition = nil
	return c, nil
}

// CancelCreate gives up a create. No node has run the host, so nothing is owed
// for it but the removal of a record that may yet land.
func (c Claim) CancelCreate(id string) (Claim, error) {
	creating, err := at[Creating](c, id)
	if err != nil {
		return c, err
	}
	c.Transition = Parking{Tag: creating.Tag, Purge: true}
	return c, nil
}

// BeginDelete closes the host for good. A second delete joins the first.
func (c Claim) BeginDelete(id string, purge, ifUnused bool) (Claim, error) {
	switch {
	case ifUnused && c.Used:
		return c, fault.New(fault.Conflict, "%s has been open to requests, so it was not deleted", c.Name)
	case c.Leaving() && purge && !c.purging():
		return c, c.busy(fault.Conflict)
	case c.Leaving():
		return c, nil
	case c.Transition != nil:
		return c, c.busy(fault.Conflict)
	}
	c.Transition = Deleting{Tag: c.nextTag(id), Purge: purge}
	return c, nil
}

func (c Claim) purging() bool {
	switch t := c.Transition.(type) {
	case Deleting:
		return t.Purge
	case Parking:
		return t.Purge
	}
	return false
}

// stoppedBy takes in evidence that was given under the current transition's fence.
func (c Claim) stoppedBy(stop Stop) (Claim, error) {
	if fence := c.TransitionFence(); stop.Fence != fence {
		return c, fault.New(fault.Stale, "the evidence for %s is for the fence at %s, not at %s", c.Name, stop.Fence, fence)
	}
	if err := c.heldBy(stop.By); err != nil {
		return c, err
	}
	if stop.Saved.Epoch == c.Source.Epoch {
		c.Source.Round = max(c.Source.Round, stop.Saved.Round)
	}
	// The holder's commit of an attempt may still be on its way. If the host came
	// back first, that would undo what was written elsewhere under the source epoch.
	c.AttemptID = ""
	return c, nil
}

// Park lists the clean-up of a host that has stopped under its delete's fence.
func (c Claim) Park(stop Stop) (Claim, error) {
	c, err := c.stoppedBy(stop)
	if err != nil {
		return c, err
	}
	return c.park(stop.Fence.Owner)
}

// ParkLost is Park for a host whose holder can give no evidence, and needs none.
func (c Claim) ParkLost(id string, loss Loss) (Claim, error) {
	if err := c.lostBy(loss); err != nil {
		return c, err
	}
	return c.park(id)
}

func (c Claim) park(id string) (Claim, error) {
	deleting, err := at[Deleting](c, id)
	if err != nil {
		return c, err
	}
	c.Transition = Parking(deleting)
	c.Duties = slices.DeleteFunc(slices.Clone(c.Duties), func(d Duty) bool { return d.Kind != Clear })
	for _, node := range c.visit(c.Holder.Node).Visited {
		c = c.owe(Duty{Kind: Discard, Node: node})
	}
	if deleting.Purge {
		c = c.owe(Duty{Kind: Erase, Region: c.Region})
	}
	return c, nil
}

// Free reports whether nothing is left of the host, so that its name may be reused.
func (c Claim) Free() bool {
	_, parked := c.Transition.(Parking)
	return parked && len(c.Duties) == 0
}
