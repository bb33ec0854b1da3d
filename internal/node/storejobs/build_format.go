package storejobs

import (
	"iter"
	"slices"

	"torpor/internal/core/state"
	"torpor/internal/storage/catalog"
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

// buildFormat returns the newest format that every member reads.
func buildFormat(members iter.Seq[state.Node]) catalog.BuildFormat {
	if noFirstRelease(members) {
		return catalog.FilesFormat
	}
	return catalog.PlainFormat
}

// StoresByFile reports whether every member reads builds that are stored by file.
func (s *Runner) StoresByFile() bool {
	return buildFormat(s.cfg.Cluster.State().Nodes()) == catalog.FilesFormat
}
