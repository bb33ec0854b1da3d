package state

import (
	"slices"

	"torpor/internal/core/fault"
)

// refuseOlderVersion refuses a joining node that lacks a kind of command, or a field, that
// every member knows. The log may have it already.
func (s *State) refuseOlderVersion(profile Profile) error {
	for node := range s.Nodes() {
		for _, number := range node.Profile.Understands {
			_, someLack := s.memberWithout(number)
			if !someLack && !slices.Contains(profile.Understands, number) {
				return fault.New(fault.Conflict, "this node's version, %s, is older than that of every member; upgrade it", profile.Version)
			}
		}
	}
	return nil
}

// Understood returns nil if every member can apply a kind of command.
func (s *State) Understood(kind uint32) error {
	if node, found := s.memberWithout(kind); found {
		return fault.New(fault.Conflict, "node %s runs Torpor %s, which is too old for this change; upgrade or remove it first", node.Name, node.Profile.Version)
	}
	return nil
}

// FieldUnderstood returns nil if every member knows a field that was added to the log after the first release.
func (s *State) FieldUnderstood(number uint32, name string) error {
	if node, found := s.memberWithout(number); found {
		return fault.New(fault.Conflict, "node %s runs Torpor %s, which is too old for this change: it lacks the field %s; upgrade or remove it first",
			node.Name, node.Profile.Version, name)
	}
	return nil
}

// memberWithout finds a member that has not announced a number. A stopped one counts, since it reads the log when it returns.
func (s *State) memberWithout(number uint32) (Node, bool) {
	for node := range s.Nodes() {
		if !slices.Contains(node.Profile.Understands, number) {
			return node, true
		}
	}
	return Node{}, false
}
