package state

import (
	"iter"
	"slices"
	"time"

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
	// ID belongs to the node's folder, and tells it from a namesake.
	ID     string
	Region string
	Roles  []string
	// Key is the hash of the public key that the node's certificates are for.
	Key        string
	Enrollment uint64
	Profile    Profile
	// Active is set once the node has caught up and announced itself under this enrollment.
	Active bool
	// Draining is the operator's wish. Leaving is the node's, while it shuts down.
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
	// Understands lists the kinds of command that it can apply, by their numbers in the log.
	Understands []uint32
}

// Holder names the node's current membership.
func (n Node) Holder() claim.Holder { return claim.Holder{Node: n.Name, Enrollment: n.Enrollment} }

// Is reports whether the node has a role.
func (n Node) Is(role string) bool { return slices.Contains(n.Roles, role) }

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

// Found gives a new cluster its identity.
type Found struct{ ClusterID string }

func (cmd Found) apply(tx *txn) error {
	if tx.meta.ClusterID != "" && tx.meta.ClusterID != cmd.ClusterID {
		return fault.New(fault.Conflict, "this is cluster %s, not %s", tx.meta.ClusterID, cmd.ClusterID)
	}
	tx.meta.ClusterID = cmd.ClusterID
	return nil
}

// Invite is the stored form of a join token.
type Invite struct {
	// Hash is the SHA-256 of the token's secret, in hex.
	Hash  string
	Roles []string
	// Region, if set, is the only one that the token admits to.
	Region  string
	Expires time.Time
}

// Invite returns an invitation that can still be used at the given time.
func (s *State) Invite(hash string, now time.Time) (Invite, error) {
	invite, ok := s.invites.get(hash)
	switch {
	case !ok:
		return invite, fault.New(fault.Unauthorized, "the join token has been used, or has expired; each works once, so get another with: torpor node token")
	case !now.Before(invite.Expires):
		return invite, fault.New(fault.Unauthorized, "the join token expired at %s; get another with: torpor node token", invite.Expires.Format(time.RFC3339))
	}
	return invite, nil
}

// AddInvite lets one more node join, and forgets the invitations that have expired.
type AddInvite struct{ Invite Invite }

func (cmd AddInvite) apply(tx *txn) error {
	if _, known := tx.invites.get(cmd.Invite.Hash); known {
		return nil
	}
	if cmd.Invite.Region != "" {
		if _, err := tx.FindRegion(cmd.Invite.Region); err != nil {
			return err
		}
	}
	for old := range tx.invites.all() {
		if !tx.now.Before(old.Expires) {
			tx.invites.remove(old.Hash)
		}
	}
	tx.invites.put(cmd.Invite.Hash, cmd.Invite)
	return nil
}

// Enroll makes a node a member, unless it is one. Only the first needs no invitation.
type Enroll struct {
	Invite  string
	Name    string
	ID      string
	Region  string
	Roles   []string
	Key     string
	Profile Profile
}

func (cmd Enroll) apply(tx *txn) error {
	if known, ok := tx.NodeByID(cmd.ID); ok && known.Key == cmd.Key {
		return nil
	} else if _, removed := tx.removed.get(cmd.ID); ok || removed {
		return fault.New(fault.Conflict, "this data folder has been a member before; join with an empty one")
	}
	if _, taken := tx.Node(cmd.Name); taken {
		return fault.New(fault.Taken, "another node is named %s; choose a different --name, or see: torpor node remove %[1]s", cmd.Name)
	}
	if tx.NodeCount() == 0 {
		tx.meta.Home = cmd.Region
	} else if err := cmd.admit(tx); err != nil {
		return err
	}
	tx.saveNode(Node{
		Name: cmd.Name, ID: cmd.ID, Region: cmd.Region, Roles: cmd.Roles, Key: cmd.Key, Profile: cmd.Profile,
		Enrollment: tx.nextSerial(),
	})
	return nil
}

func (cmd Enroll) admit(tx *txn) error {
	invite, err := tx.Invite(cmd.Invite, tx.now)
	if err != nil {
		return err
	}
	for _, role := range cmd.Roles {
		if !slices.Contains(invite.Roles, role) {
			return fault.New(fault.Forbidden, "the join token does not give the role %s; get one that does with: torpor node token --roles %[1]s", role)
		}
	}
	if invite.Region != "" && invite.Region != cmd.Region {
		return fault.New(fault.Forbidden, "the join token is for the region %s, not %s", invite.Region, cmd.Region)
	}
	region, err := tx.FindRegion(cmd.Region)
	if err != nil {
		return err
	}
	if region.Migration.Phase != "" {
		return fault.New(fault.Conflict, "the region %s is changing its store; join when that is over", region.Name)
	}
	if err := tx.keepsUp(cmd.Profile); err != nil {
		return err
	}
	tx.invites.remove(invite.Hash)
	return nil
}

// keepsUp refuses a newcomer that could meet a command which it cannot apply.
func (s *State) keepsUp(profile Profile) error {
	for node := range s.Nodes() {
		for _, kind := range node.Profile.Understands {
			if s.Understood(kind) == nil && !slices.Contains(profile.Understands, kind) {
				return fault.New(fault.Conflict, "this node's version, %s, is older than that of every member; upgrade it", profile.Version)
			}
		}
	}
	return nil
}

// Understood returns nil if every member can apply a kind of command.
func (s *State) Understood(kind uint32) error {
	for node := range s.Nodes() {
		if !slices.Contains(node.Profile.Understands, kind) {
			return fault.New(fault.Conflict, "node %s runs Torpor %s, which is too old for this change; upgrade or remove it first", node.Name, node.Profile.Version)
		}
	}
	return nil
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
	tx.nodes.remove(node.Name)
	tx.removed.put(node.ID, Removal{ID: node.ID})
	tx.callers.remove(node.ID)
	tx.changes.Nodes = true
	tx.removeTokens(func(token Token) bool { return token.Node == node.Name })
	if err := tx.interrupt(node); err != nil {
		return err
	}
	return tx.reassign(node, claim.Holder{})
}
