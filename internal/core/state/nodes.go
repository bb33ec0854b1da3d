package state

import (
	"iter"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// The roles of a node.
const (
	Control = "control"
	Worker  = "worker"
	Edge    = "edge"
)

// ParseRoles checks a list of roles, and puts it in order. The empty list stands for all.
func ParseRoles(given []string) ([]string, error) {
	roles := []string{Control, Worker, Edge}
	for _, role := range given {
		if !slices.Contains(roles, role) {
			return nil, fault.New(fault.Invalid, "%.40q is not a role; the roles are control, worker and edge", role)
		}
	}
	return slices.DeleteFunc(roles, func(role string) bool { return len(given) > 0 && !slices.Contains(given, role) }), nil
}

// Node is a member of the cluster.
type Node struct {
	Name string
	// ID is kept in the node's data folder, and tells the node from another of the same name.
	ID     string
	Region string
	Roles  []string
	// Key is the hash of the public key that the node's certificates are for.
	Key        string
	Enrollment uint64
	Profile    Profile
	// Active is set once the node has caught up and announced itself under this enrollment.
	Active bool
	// Draining is set by the operator. Leaving is set by the node, while it shuts down.
	Draining, Leaving bool
	Pulse             Pulse
	Fence             NodeFence
}

// Profile is what a node says of itself at each start.
type Profile struct {
	// Address is that of its cluster port, and Listen that of its edge.
	Address, Listen string
	Version         string
	// Capacity is how many hosts may be awake on it.
	Capacity    int
	MemoryLimit bool
	// Understands lists the kinds of command that the node can apply, and the added fields that it can read. The codec numbers both.
	Understands []uint32
}

// Holder names the node's current membership.
func (n Node) Holder() claim.Holder { return claim.Holder{Node: n.Name, Enrollment: n.Enrollment} }

// Is reports whether the node has a role.
func (n Node) Is(role string) bool { return slices.Contains(n.Roles, role) }

// KeepsData reports whether the node has the cluster key and uses its region's store. One that is only an edge does not.
func (n Node) KeepsData() bool { return n.Is(Control) || n.Is(Worker) }

// Node returns a member by name.
func (s *State) Node(name string) (Node, bool) { return s.nodes.get(name) }

// FindNode is Node with an error for the user.
func (s *State) FindNode(name string) (Node, error) {
	node, ok := s.Node(name)
	if !ok {
		return node, fault.New(fault.NotFound, "there is no node %q; see: torpor node list", name)
	}
	return node, nil
}

// NodeByID returns the member that owns a folder.
func (s *State) NodeByID(id string) (Node, bool) {
	for node := range s.Nodes() {
		if node.ID == id {
			return node, true
		}
	}
	return Node{}, false
}

// Nodes yields the members in name order.
func (s *State) Nodes() iter.Seq[Node] { return s.nodes.all() }

// NodeCount returns the number of members.
func (s *State) NodeCount() int { return s.nodes.len() }

// Member returns the node whose current enrollment is the given one.
func (s *State) Member(holder claim.Holder) (Node, error) {
	node, ok := s.Node(holder.Node)
	if !ok || node.Enrollment != holder.Enrollment {
		return node, fault.New(fault.Stale, "enrollment %d of node %s is over", holder.Enrollment, holder.Node)
	}
	return node, nil
}

func (tx *txn) saveNode(node Node) {
	tx.nodes.put(node.Name, node)
	tx.changes.Nodes = true
}

// Announce says that a node has caught up and is ready for work.
type Announce struct {
	By      claim.Holder
	Profile Profile
}

func (cmd Announce) apply(tx *txn) error {
	node, err := tx.unfenced(cmd.By)
	if err != nil {
		return err
	}
	node.Profile, node.Active, node.Leaving = cmd.Profile, true, false
	node.Pulse.Tick, node.Pulse.StoreDown = tx.meta.Ticks, false
	tx.saveNode(node)
	return nil
}
