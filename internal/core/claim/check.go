package claim

import (
	"fmt"
	"slices"
)

// Malformed says which of a claim's invariants is broken, if one is. No command may leave such a claim.
func (c Claim) Malformed() error {
	move, moving := c.Transition.(Moving)
	_, relocating := c.Transition.(Relocating)
	_, swapping := c.Transition.(Swapping)
	_, landing := c.Landing()
	erasesSource := func(d Duty) bool {
		return d.Kind == Clear && d.Region == c.Region && d.First <= c.Source.Epoch && c.Source.Epoch <= d.Last
	}
	for _, rule := range []struct {
		broken bool
		text   string
	}{
		{c.Name == "" || c.Incarnation == "" || c.App == "", "it lacks a name"},
		{c.Region == "", "it has no region"},
		{(c.Holder.Node == "") != (c.Holder.Enrollment == 0), "its holder has no enrollment"},
		{c.Source.Epoch > c.Attempt, "its source epoch was never handed out"},
		{c.Transition != nil && !c.TransitionFence().Raised(), "its transition has no fence"},
		{(relocating || moving && !landing) && c.Holder.Node == "", "it is leaving no node"},
		{moving && (move.To.Node == "" || move.Region == ""), "its move has no target"},
		{moving && move.To.Node == c.Holder.Node, "it is moving to its own node"},
		{swapping != (c.Trial != nil && !c.Trial.Admitted()), "its trial and its transition disagree"},
		{c.Return != "" && c.BoundTo.IsZero(), "it is returning from no build"},
		{slices.ContainsFunc(c.Duties, erasesSource), "a duty would erase its data"},
	} {
		if rule.broken {
			return fmt.Errorf("the claim of %s would be malformed: %s", c.Name, rule.text)
		}
	}
	return nil
}
