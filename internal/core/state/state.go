// Package state is what Raft replicates, and the commands that change it.
package state

import (
	"iter"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// State is one immutable version of the cluster's state. The zero value is a
// cluster that has not been founded.
type State struct {
	meta    Meta
	nodes   table[Node]
	regions table[Region]
	remains table[Remains] // by incarnation
	tokens  table[Token]   // by hash
	apps    table[App]
	builds  table[*Build]
	claims  table[*claim.Claim]

	// The rest is derived from the apps and the claims.
	activeRollouts table[string]
	hostsByApp     table[appHost]
	hostCounts     table[int]
	hostsByKey     table[string]
	inTransition   table[string]
}

// Meta is the state that belongs to no table.
type Meta struct {
	// Index is the position in the log of the last command applied.
	Index     uint64
	ClusterID string
	// Serial is the last number handed out to a host or an enrollment.
	Serial uint64
}

type appHost struct{ app, host string }

func (k appHost) key() string { return k.app + "\x00" + k.host }

// Meta returns the state that belongs to no table.
func (s *State) Meta() Meta { return s.meta }

// Claim returns the claim of a canonical hostname. It must not be changed.
func (s *State) Claim(name string) (*claim.Claim, bool) { return s.claims.get(name) }

// HostRef names one life of a hostname, so that a late command or message
// cannot reach a host that was recreated meanwhile.
type HostRef struct {
	Name        string
	Incarnation string
}

// RefOf names the life that c describes.
func RefOf(c *claim.Claim) HostRef { return HostRef{Name: c.Name, Incarnation: c.Incarnation} }

// Find returns the claim of exactly the incarnation that ref names.
func (s *State) Find(ref HostRef) (*claim.Claim, error) {
	c, ok := s.Claim(ref.Name)
	if !ok {
		return nil, NoHost(ref.Name)
	}
	if c.Incarnation != ref.Incarnation {
		return nil, fault.New(fault.Stale, "%s is incarnation %s, not %q", c.Name, c.Incarnation, ref.Incarnation)
	}
	return c, nil
}

// NoHost is the error for a name that has no claim.
func NoHost(name string) error {
	return fault.New(fault.NotFound, "there is no host %s; see: torpor host list", name)
}

// Claims yields the claims whose names sort after the given one.
func (s *State) Claims(after string) iter.Seq[*claim.Claim] { return s.claims.from(after + "\x00") }

// ClaimsOf yields one app's claims whose names sort after the given one.
func (s *State) ClaimsOf(app, after string) iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		for entry := range s.hostsByApp.from(appHost{app, after + "\x00"}.key()) {
			if entry.app != app {
				return
			}
			if c, _ := s.Claim(entry.host); !yield(c) {
				return
			}
		}
	}
}

// InTransition yields the claims that have a transition.
func (s *State) InTransition() iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		for name := range s.inTransition.all() {
			if c, _ := s.Claim(name); !yield(c) {
				return
			}
		}
	}
}

// HostCount returns the number of hosts in the cluster.
func (s *State) HostCount() int { return s.claims.len() }

// HostCountOf returns the number of an app's hosts.
func (s *State) HostCountOf(app string) int {
	count, _ := s.hostCounts.get(app)
	return count
}

func (s *State) putClaim(c *claim.Claim) {
	if _, known := s.claims.get(c.Name); !known {
		entry := appHost{c.App, c.Name}
		s.hostsByApp.put(entry.key(), entry)
		s.hostCounts.put(c.App, s.HostCountOf(c.App)+1)
		if c.CreateKey != "" {
			s.hostsByKey.put(c.CreateKey, c.Name)
		}
	}
	s.claims.put(c.Name, c)
	if c.Transition != nil {
		s.inTransition.put(c.Name, c.Name)
	} else {
		s.inTransition.remove(c.Name)
	}
}

func (s *State) removeClaim(c *claim.Claim) {
	s.claims.remove(c.Name)
	s.hostsByApp.remove(appHost{c.App, c.Name}.key())
	if left := s.HostCountOf(c.App) - 1; left > 0 {
		s.hostCounts.put(c.App, left)
	} else {
		s.hostCounts.remove(c.App)
	}
	s.hostsByKey.remove(c.CreateKey)
	s.inTransition.remove(c.Name)
}
