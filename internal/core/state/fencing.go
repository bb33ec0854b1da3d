package state

import (
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// FencePhase is how far a node fence has come.
type FencePhase string

// A committed fence ends the Raft lease. It is verified once the marker is in
// the store and the witness lease has run out, and only then may others take the hosts.
const (
	Committed FencePhase = "committed"
	Verified  FencePhase = "verified"
)

// FenceReason says who decided on a node fence, and why.
type FenceReason string

// Only a silent node is known to have no valid Raft lease when its fence is committed.
const (
	Silent     FenceReason = "silent"
	NoStore    FenceReason = "no-store"
	ByOperator FenceReason = "operator"
	ShutDown   FenceReason = "shut-down"
)

// NodeFence is the decision that an enrollment is over. The zero value is none.
type NodeFence struct {
	Phase  FencePhase
	Reason FenceReason
}

func (s *State) unfenced(holder claim.Holder) (Node, error) {
	node, err := s.Member(holder)
	if err == nil && node.Fence.Phase != "" {
		err = fault.New(fault.Stale, "enrollment %d of node %s is fenced (%s)", holder.Enrollment, holder.Node, node.Fence.Reason)
	}
	return node, err
}

// Standing reports whether an enrollment is current and has no fence.
func (s *State) Standing(holder claim.Holder) bool {
	node, ok := s.Node(holder.Node)
	return ok && node.Enrollment == holder.Enrollment && node.Fence.Phase == ""
}

// FenceNode ends an enrollment. For a silent node it is a compare-and-set on the renewal count.
type FenceNode struct {
	Node     claim.Holder
	Reason   FenceReason
	Renewals uint64
}

func (cmd FenceNode) apply(tx *txn) error {
	node, err := tx.Member(cmd.Node)
	if err != nil || node.Fence.Phase != "" {
		return err
	}
	if cmd.Reason == Silent && node.Pulse.Renewals != cmd.Renewals {
		return fault.New(fault.Stale, "node %s has renewed its lease meanwhile", node.Name)
	}
	node.Fence = NodeFence{Phase: Committed, Reason: cmd.Reason}
	tx.saveNode(node)
	return nil
}

// VerifyFence says that a fenced enrollment can no longer acknowledge anything.
type VerifyFence struct{ Node claim.Holder }

func (cmd VerifyFence) apply(tx *txn) error {
	node, err := tx.Member(cmd.Node)
	if err != nil {
		return err
	}
	if node.Fence.Phase == "" {
		return fault.New(fault.Stale, "node %s has no fence to verify", node.Name)
	}
	if node.Fence.Phase != Verified {
		tx.recordLoss(node)
	}
	node.Fence.Phase = Verified
	tx.saveNode(node)
	return tx.interrupt(node)
}

// interrupt ends the waits for a node that is lost.
func (tx *txn) interrupt(node Node) error {
	for _, c := range slices.Collect(tx.Pending()) {
		err := tx.change(RefOf(c), func(c claim.Claim) (claim.Claim, error) {
			next := c.Interrupt(node.Holder())
			if next.Transition == nil && c.Transition != nil {
				// A host that was on its way somewhere is wanted.
				next, _ = tx.takeOver(next) // with no replacement it waits like any other
			}
			return next, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Reenroll gives a node whose fence is verified a new enrollment, and with it
// the claims that nobody took.
type Reenroll struct{ By claim.Holder }

func (cmd Reenroll) apply(tx *txn) error {
	old, err := tx.Member(cmd.By)
	if err != nil {
		return err
	}
	if old.Fence.Phase != Verified {
		return fault.New(fault.Stale, "the fence of node %s is not verified", old.Name)
	}
	tx.endLoss(old, NodeReturned)
	node := old
	node.Enrollment, node.Fence, node.Active, node.Pulse = tx.nextSerial(), NodeFence{}, false, Pulse{}
	tx.saveNode(node)
	return tx.reassign(old, node.Holder())
}

func (tx *txn) reassign(from Node, to claim.Holder) error {
	if tx.HostCountOn(from.Name) == 0 {
		return nil
	}
	// Every node's log waits for this, so the table is copied once rather than for each host.
	before := tx.Claims("")
	defer tx.claims.inPlace()()
	for c := range before {
		if c.Holder != from.Holder() {
			continue
		}
		if err := tx.change(RefOf(c), func(c claim.Claim) (claim.Claim, error) { c.Holder = to; return c, nil }); err != nil {
			return err
		}
	}
	return nil
}

// Loss returns the proof that c has no holder that could still act, if there is one.
func (s *State) Loss(c *claim.Claim) (claim.Loss, bool) {
	if c.Holder == (claim.Holder{}) {
		return claim.Loss{Region: c.Region}, true
	}
	node, ok := s.Node(c.Holder.Node)
	if !ok || node.Fence.Phase != Verified {
		return claim.Loss{}, false
	}
	return claim.Loss{Of: node.Holder(), Region: node.Region}, true
}

// Obsolete reports whether the duty can be dropped: its node is lost, or it would write the record of a host that is being deleted.
func (s *State) Obsolete(c *claim.Claim, duty claim.Duty) bool {
	node, ok := s.Node(duty.Node)
	nodeLost := duty.Node != "" && (!ok || node.Fence.Phase == Verified)
	recordUnwanted := duty.Kind == claim.WriteRecord && c.Leaving()
	return nodeLost || recordUnwanted
}

// CanDo reports whether a duty of c is due, and there is someone to do it or no need to.
func (s *State) CanDo(c *claim.Claim, duty claim.Duty) bool {
	node, _ := s.Node(duty.Node)
	return s.Obsolete(c, duty) || c.Due(duty) && (s.IsUp(node) || len(s.StoreNodes(duty.Region)) > 0)
}
