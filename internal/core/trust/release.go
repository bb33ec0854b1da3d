package trust

import "torpor/internal/core/claim"

// ReleaseVerdict is what a node does with its copy of a host that has left.
type ReleaseVerdict string

// The verdicts.
const (
	ReleaseKeep     ReleaseVerdict = "keep"
	ReleaseSetAside ReleaseVerdict = "set aside"
	ReleaseDrop     ReleaseVerdict = "drop"
)

const goneElsewhere = "the host has gone to another node"

// Release is what is known when a node is told to give up its copy.
type Release struct {
	// Local is the position in the folder's record, and Source the one in the claim.
	Local, Source claim.Position
	// Last is the highest epoch that the order covers.
	Last uint64
	// Holder is set if the host has come back to this node.
	Holder bool
}

// Verdict returns what the node does with the copy. why is the reason for ReleaseSetAside.
func (r Release) Verdict() (verdict ReleaseVerdict, why string) {
	switch {
	case r.Holder, r.Local.Epoch == 0, r.Local.Epoch > r.Last:
		return ReleaseKeep, ""
	case r.Local.Epoch >= r.Source.Epoch:
		// Nobody has read the store's copy back yet, so this may be the only good one.
		return ReleaseSetAside, goneElsewhere
	}
	return ReleaseDrop, ""
}
