package state

import (
	"iter"

	"torpor/internal/core/claim"
)

// Named yields the claims after the given name whose own name or an alias fits.
// It reads only names until one does, since to fetch each claim takes several times as long.
func (s *State) Named(after string, fits func(name string) bool) iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		byAlias := map[string]bool{}
		s.hostsByAlias.ascend("", func(r row) bool {
			if fits(r.key) {
				byAlias[*r.value.(*string)] = true
			}
			return true
		})
		s.claims.ascend(after+"\x00", func(r row) bool {
			return !fits(r.key) && !byAlias[r.key] || yield(*r.value.(**claim.Claim))
		})
	}
}
