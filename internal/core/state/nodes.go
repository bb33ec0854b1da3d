package state

import (
	"iter"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// Node is a member of the cluster.
type Node struct {
	Name string
	// ID belongs to the node's folder, and tells it from a namesake.
	ID         string
	Region     string
	Enrollment uint64
}

// Holder names the node's current membership.
func (n Node) Holder() claim.Holder { return claim.Holder{Node: n.Name, Enrollment: n.Enrollment} }

// Node returns a member by name.
func (s *State) Node(name string) (Node, bool) { return s.nodes.get(name) }

// Nodes yields the members in name order.
func (s *State) Nodes() iter.Seq[Node] { return s.nodes.all() }

// Found gives a new cluster its identity.
type Found struct{ ClusterID string }

func (cmd Found) apply(tx *txn) error {
	if tx.meta.ClusterID != "" && tx.meta.ClusterID != cmd.ClusterID {
		return fault.New(fault.Conflict, "this is cluster %s, not %s", tx.meta.ClusterID, cmd.ClusterID)
	}
	tx.meta.ClusterID = cmd.ClusterID
	return nil
}

// Enroll makes a node a member, unless it is one.
type Enroll struct {
	Name   string
	ID     string
	Region string
}

func (cmd Enroll) apply(tx *txn) error {
	if known, ok := tx.Node(cmd.Name); ok {
		if known.ID != cmd.ID {
			return fault.New(fault.Taken, "another node is named %s; choose a different --name", cmd.Name)
		}
		return nil
	}
	tx.nodes.put(cmd.Name, Node{Name: cmd.Name, ID: cmd.ID, Region: cmd.Region, Enrollment: tx.nextSerial()})
	return nil
}

// place picks the node for a new host. Empty arguments leave the choice open.
func (s *State) place(region, name string) (Node, error) {
	for node := range s.Nodes() {
		if (region == "" || node.Region == region) && (name == "" || node.Name == name) {
			return node, nil
		}
	}
	if _, known := s.Node(name); name != "" && !known {
		return Node{}, fault.New(fault.NotFound, "there is no node %q", name)
	}
	return Node{}, fault.New(fault.NotFound, "no node in region %q can take the host", region)
}
