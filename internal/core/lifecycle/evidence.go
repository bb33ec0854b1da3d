package lifecycle

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// Proof is how a wake was shown to be over. The containment adds words of its own.
type Proof string

// The proofs that need no look at any process.
const (
	NeverLaunched Proof = "never-launched"
	NewBoot       Proof = "new-boot"
	// NodeFenced is the cluster's own proof, for a host whose holder is lost.
	NodeFenced Proof = "node-fenced"
)

// Evidence says that one host's processes were gone while one fence stood.
// Only this package makes it. It gives neither the claim nor permission to start the host.
type Evidence struct {
	incarnation string
	stop        claim.Stop
	proof       Proof
}

// Incarnation returns the life of the hostname that the evidence is about.
func (e Evidence) Incarnation() string { return e.incarnation }

// Stop returns who gave the evidence, and under which fence.
func (e Evidence) Stop() claim.Stop { return e.stop }

// Proof returns how the last wake was shown to be over.
func (e Evidence) Proof() Proof { return e.proof }

// evidenceFor answers only for a fence in the plan, which is to say one that
// this node has applied. Until then a wake could still follow the evidence.
func (h Host) evidenceFor(fence claim.Fence) (Answer, bool) {
	denied, cut := fence == h.plan.Fence && h.plan.Denial != "", fence == h.plan.Cut && h.plan.Paused
	if !fence.Raised() || !denied && !cut {
		return Answer{Err: fault.New(fault.StopUnproven, "the fence on %s at %s was replaced or lifted before there was evidence", h.name, fence)}, true
	}
	if h.proof == "" {
		return Answer{}, false
	}
	stop := claim.Stop{By: h.plan.Holder, Fence: fence}
	return Answer{Evidence: Evidence{incarnation: h.incarnation, stop: stop, proof: h.proof}}, true
}

func (h Host) unproven() error {
	return fault.New(fault.StopUnproven, "the last stop of %s is not proven: %s; nothing starts until it is, and the node keeps trying", h.name, h.doubt)
}
