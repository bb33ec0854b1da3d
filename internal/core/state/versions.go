package state

import (
	"slices"

	"torpor/internal/core/fault"
)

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
