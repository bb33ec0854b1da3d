package state

import (
	"cmp"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// awakeWeight is how many sleepers weigh as much as one awake host.
const awakeWeight = 4

// Eligible reports whether a node may be given hosts.
func (s *State) Eligible(n Node) bool {
	departing := n.Draining || n.Leaving
	return n.Is(Worker) && s.IsUp(n) && !departing && !n.Pulse.StoreDown
}

// place picks the region's eligible node with the least load for its capacity.
func (s *State) place(region, except string) (Node, error) {
	var best Node
	for node := range s.Nodes() {
		candidate := node.Region == region && node.Name != except && s.Eligible(node)
		if candidate && (best.Name == "" || s.lighter(node, best)) {
			best = node
		}
	}
	if best.Name == "" {
		return best, fault.New(fault.Unavailable, "no node in region %s can take the host; see: torpor node list", region)
	}
	return best, nil
}

// Replacement returns the node that would take a host from the given one, if any.
func (s *State) Replacement(of Node) (Node, bool) {
	node, err := s.place(of.Region, of.Name)
	return node, err == nil
}

// Placeable reports whether a node other than its holder could take a host.
func (s *State) Placeable(c *claim.Claim) bool {
	_, err := s.place(c.Region, c.Holder.Node)
	return err == nil
}

func (s *State) lighter(a, b Node) bool {
	if a.full() != b.full() {
		return b.full()
	}
	load := func(n Node) int { return s.HostCountOn(n.Name) + awakeWeight*n.Pulse.Awake }
	return load(a)*max(b.Profile.Capacity, 1) < load(b)*max(a.Profile.Capacity, 1)
}

func (n Node) full() bool { return n.Pulse.Full || n.Pulse.Awake >= n.Profile.Capacity }

// Choose picks a node by the region and the name that an operator gave. With neither, it prefers the first node's region.
func (s *State) Choose(region, name string) (Node, error) {
	if name != "" {
		return s.named(region, name)
	}
	if region != "" {
		if _, err := s.FindRegion(region); err != nil {
			return Node{}, err
		}
	}
	node, err := s.place(cmp.Or(region, s.meta.Home), "")
	if err != nil && region == "" {
		for other := range s.Regions() {
			if node, err := s.place(other.Name, ""); err == nil {
				return node, nil
			}
		}
	}
	return node, err
}

func (s *State) named(region, name string) (Node, error) {
	node, err := s.FindNode(name)
	switch {
	case err != nil:
	case region != "" && region != node.Region:
		err = fault.New(fault.NotFound, "node %s is in region %s, not in %s", name, node.Region, region)
	case !node.Is(Worker):
		err = fault.New(fault.Invalid, "node %s is not a worker, so it runs no hosts", name)
	case !s.Eligible(node):
		err = fault.New(fault.Unavailable, "node %s can take no host now; see: torpor node list", name)
	}
	return node, err
}

// StoreNodes returns the nodes that can do work on a region's store, best first.
func (s *State) StoreNodes(region string) []Node {
	var well, unwell []Node
	for node := range s.Nodes() {
		switch {
		case node.Region != region || !s.IsUp(node) || !node.KeepsData():
		case node.Leaving || node.Pulse.StoreDown || node.Pulse.Tick < s.meta.Ticks:
			unwell = append(unwell, node)
		default:
			well = append(well, node)
		}
	}
	return append(well, unwell...)
}
