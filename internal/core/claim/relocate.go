package claim

import (
	"slices"

	"torpor/internal/core/fault"
)

// rememberedLosses bounds a claim's list of lost holders.
const rememberedLosses = 4

// Relocating waits for evidence from a holder that is draining or shutting down.
// The replacement's first wake then restores the host, as any wake from the store does.
type Relocating struct{ Tag }

// Kind names the transition.
func (Relocating) Kind() string { return "relocating" }

// Loss says that an enrollment's node fence is verified.
type Loss struct {
	Of     Holder
	Region string
}

func (c Claim) lostBy(loss Loss) error {
	if loss.Of != c.Holder || loss.Region != c.Region {
		return fault.New(fault.Stale, "%s is held by node %s (enrollment %d) in region %s, and no verified fence names that",
			c.Name, c.Holder.Node, c.Holder.Enrollment, c.Region)
	}
	return nil
}

// BeginRelocation starts a relocation as the claim's transition, and closes admission on the holder.
func (c Claim) BeginRelocation(id string) (Claim, error) {
	if c.Transition != nil {
		return c, c.busy(fault.Conflict)
	}
	c.Transition = Relocating{c.nextTag(id)}
	return c, nil
}

// HandOver ends a relocation with its holder's evidence.
func (c Claim) HandOver(stop Stop, to Holder) (Claim, error) {
	if _, err := at[Relocating](c, stop.Fence.Owner); err != nil {
		return c, err
	}
	c, err := c.stoppedBy(stop)
	if err != nil {
		return c, err
	}
	c = c.leftBy(c.Holder.Node, c.Attempt)
	c.Holder, c.Transition = to, nil
	return c, nil
}

// TakeOver gives a host to another node without evidence. It needs no transition, so
// it pre-empts nothing: a swap, a restore or a delete goes on with the new holder.
func (c Claim) TakeOver(loss Loss, to Holder) (Claim, error) {
	if err := c.lostBy(loss); err != nil {
		return c, err
	}
	switch c.Transition.(type) {
	case Moving, Relocating, Parking:
		return c, c.busy(fault.Conflict)
	}
	if c.Holder != (Holder{}) {
		c.Lost = append(slices.Clip(c.Lost[max(0, len(c.Lost)+1-rememberedLosses):]), c.Holder)
	}
	// The fenced node looks through its own folders if it ever returns.
	c = c.visit(c.Holder.Node)
	c.Holder = to
	return c, nil
}

// Interrupt ends a move or a relocation that waits for a lost node. A landing
// no longer needs its source, and goes on.
func (c Claim) Interrupt(lost Holder) Claim {
	_, landing := c.Landing()
	move, moving := c.Transition.(Moving)
	_, relocating := c.Transition.(Relocating)
	var why string
	switch {
	case moving && move.To == lost:
		why = "its target, " + lost.Node + ", was fenced"
	case (relocating || moving && !landing) && c.Holder == lost:
		why = "its source, " + lost.Node + ", was fenced"
	default:
		return c
	}
	c, _ = c.AbandonMove(c.TransitionFence().Owner, why) // it is the claim's own transition
	return c
}
