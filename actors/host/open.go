package host

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// IsOpen reports whether Admit would let a request through at once. It never waits or wakes, and is no activity.
func (r *Registry) IsOpen(s *state.State, c *claim.Claim) bool {
	active, found := r.find(c.Incarnation)
	if !found || r.termsOf(active, s, c).denial != "" || !r.cfg.Guard.Current().Valid() {
		return false
	}
	ticket, open := active.queue.TryEnter(true)
	if open {
		ticket.Leave()
	}
	return open
}
