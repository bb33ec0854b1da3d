package storejobs

import (
	"iter"
	"slices"

	"torpor/internal/core/state"
)

// firstAddedField is the lowest number by which a node announces a field that
// the log has gained. The first release announces none, and every later version some.
const firstAddedField = 1 << 31

func noFirstRelease(members iter.Seq[state.Node]) bool {
	isAdded := func(number uint32) bool { return number >= firstAddedField }
	for node := range members {
		if !slices.ContainsFunc(node.Profile.Understands, isAdded) {
			return false
		}
	}
	return true
}

// StoresByFile reports whether every member reads builds that are stored by file.
func (s *Runner) StoresByFile() bool { return noFirstRelease(s.cfg.Cluster.State().Nodes()) }

// ErasesTimelines reports whether every member's purge erases a host's stored timeline.
func (s *Runner) ErasesTimelines() bool { return noFirstRelease(s.cfg.Cluster.State().Nodes()) }
