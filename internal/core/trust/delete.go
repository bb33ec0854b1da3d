package trust

import (
	"slices"

	"torpor/internal/core/claim"
)

// MayDelete reports whether a clean-up of a host's history may seal a base or
// delete an object. began is the claim from which the clean-up was planned, kept
// the points that it spares, and now the claim in the same node's present view.
//
// The view may lag, so the answer is safe only together with two rules. The node
// then finds no fence marker, which covers a takeover. And it gives evidence of a
// stop only once its view has the transition and its clean-up has ended.
func MayDelete(began, now claim.Claim, self claim.Holder, kept []claim.Position) bool {
	switch {
	case !ownsHistory(began, self), !ownsHistory(now, self):
		return false
	case now.Source.Epoch != began.Source.Epoch, now.Attempt != began.Attempt:
		// A new epoch may share objects that the plan takes for garbage.
		return false
	case now.Trial != nil:
		return slices.Contains(kept, now.Trial.Point)
	}
	return true
}

// ownsHistory reports whether self is the holder, and no transition may be reading
// an old point or handing the newest to another node.
func ownsHistory(c claim.Claim, self claim.Holder) bool {
	if c.Holder != self {
		return false
	}
	switch transition := c.Transition.(type) {
	case claim.Moving:
		return transition.Phase == claim.Staging
	case claim.Relocating, claim.Restoring, claim.Deleting, claim.Parking:
		return false
	}
	return true
}
