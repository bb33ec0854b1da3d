package state

import (
	"iter"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// SetDraining makes a node give up its hosts and take no more, or ends that.
type SetDraining struct {
	Node     string
	Draining bool
}

func (cmd SetDraining) apply(tx *txn) error {
	node, err := tx.FindNode(cmd.Node)
	if err != nil {
		return err
	}
	if _, err := tx.place(node.Region, node.Name); cmd.Draining && !node.Draining && err != nil && tx.HostCountOn(node.Name) > 0 {
		return fault.New(fault.Conflict, "%s cannot be drained, because no other node in region %s can take its hosts", node.Name, node.Region)
	}
	node.Draining = cmd.Draining
	tx.saveNode(node)
	return nil
}

// Leave says that a node is shutting down, so that a host which is wanted goes to another.
type Leave struct{ By claim.Holder }

func (cmd Leave) apply(tx *txn) error {
	node, err := tx.unfenced(cmd.By)
	if err == nil {
		node.Leaving = true
		tx.saveNode(node)
	}
	return err
}

// Removal remembers a former member, whose certificate has not expired with it.
type Removal struct{ ID string }

// Removals yields the former members.
func (s *State) Removals() iter.Seq[Removal] { return s.removed.all() }

// RemoveNode ends a membership for good. The node's fence must be verified,
// unless it has no part in any host.
type RemoveNode struct{ Name, ID string }

func (cmd RemoveNode) apply(tx *txn) error {
	node, err := tx.FindNode(cmd.Name)
	if err != nil {
		return err
	}
	if node.ID != cmd.ID {
		return fault.New(fault.Stale, "%s is another node by now", node.Name)
	}
	if hosts := tx.HostCountOn(node.Name); hosts > 0 && node.Fence.Phase != Verified {
		return fault.New(fault.Conflict, "%s still holds hosts (%d); if it runs, see: torpor node drain %[1]s\nif it is lost, see: torpor node fence %[1]s", node.Name, hosts)
	}
	for c := range tx.InTransition() {
		if move, landing := c.Landing(); landing && move.To == node.Holder() {
			return fault.New(fault.Conflict, "%s is landing on %s; try again when the move is over\nif the node is lost, see: torpor node fence %[2]s", c.Name, node.Name)
		}
	}
	return tx.removeNode(node)
}

func (tx *txn) removeNode(node Node) error {
	others := false
	for other := range tx.Nodes() {
		others = others || other.Name != node.Name && other.Is(Control) && other.Active
	}
	if !others {
		return fault.New(fault.Conflict, "%s is the only control node that is up; add another first", node.Name)
	}
	tx.endLoss(node, NodeRemoved)
	ledger := tx.MainRegion()
	tx.nodes.remove(node.Name)
	tx.noteLedgerMove(ledger)
	tx.removed.put(node.ID, Removal{ID: node.ID})
	tx.callers.remove(node.ID)
	tx.changes.Nodes = true
	tx.removeTokens(func(token Token) bool { return token.Node == node.Name })
	if err := tx.interrupt(node); err != nil {
		return err
	}
	return tx.reassign(node, claim.Holder{})
}
