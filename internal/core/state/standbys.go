package state

import (
	"hash/fnv"

	"torpor/internal/core/claim"
)

// SetStandby gives a host a standby, or takes it away. A host that has a usable one keeps it.
type SetStandby struct {
	Host   HostRef
	Wanted bool
}

func (cmd SetStandby) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		if !cmd.Wanted || c.Leaving() {
			return c.WithStandby(""), nil
		}
		node, _ := tx.ChooseStandby(&c)
		return c.WithStandby(node.Name), nil
	})
}

// Standby returns the node that keeps a copy of a host, if that node could take the host now.
func (s *State) Standby(c *claim.Claim) (Node, bool) {
	node, known := s.Node(c.Standby)
	return node, known && s.couldTake(node, c)
}

// StandbyCountOn returns the number of hosts for which Standby returns the node.
func (s *State) StandbyCountOn(node Node) int {
	if !s.Eligible(node) {
		return 0
	}
	count, _ := s.standbyCounts.get(node.Region + "/" + node.Name)
	return count
}

// standbyKey is empty unless there is a claim, and it names a standby other than its holder.
func standbyKey(c *claim.Claim) string {
	if c == nil || c.Standby == "" || c.Standby == c.Holder.Node {
		return ""
	}
	return c.Region + "/" + c.Standby
}

func (s *State) recountStandbys(was, is *claim.Claim) {
	left, joined := standbyKey(was), standbyKey(is)
	if left != joined && left != "" {
		tally(&s.standbyCounts, left, -1)
	}
	if left != joined && joined != "" {
		tally(&s.standbyCounts, joined, 1)
	}
}

func (s *State) couldTake(node Node, c *claim.Claim) bool {
	return node.Region == c.Region && node.Name != c.Holder.Node && s.Eligible(node)
}

// ChooseStandby returns the node that SetStandby would name. It spreads one node's
// hosts over the others by a hash, since they all go to their standbys when that node dies.
func (s *State) ChooseStandby(c *claim.Claim) (best Node, found bool) {
	if node, usable := s.Standby(c); usable {
		return node, true
	}
	var highest uint64
	for node := range s.Nodes() {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(node.Name + "/" + c.Incarnation)) // a hash takes everything
		if score := hash.Sum64(); s.couldTake(node, c) && (!found || score > highest) {
			best, highest, found = node, score, true
		}
	}
	return best, found
}

// successor picks the node that takes a host from its holder: its standby, unless that is full.
func (s *State) successor(c *claim.Claim) (Node, error) {
	best, err := s.place(c.Region, c.Holder.Node)
	if node, usable := s.Standby(c); usable && (!node.full() || best.full()) {
		return node, nil
	}
	return best, err
}
