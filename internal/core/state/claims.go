package state

import (
	"iter"
	"strings"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

func appHostKey(app, host string) string { return app + "\x00" + host }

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

// Claimed reports whether some host is the given incarnation.
func (s *State) Claimed(incarnation string) bool { return s.incarnations.has(incarnation) }

// Claims yields the claims whose names sort after the given one.
func (s *State) Claims(after string) iter.Seq[*claim.Claim] { return s.claims.from(after + "\x00") }

// ClaimsOf yields one app's claims whose names sort after the given one.
func (s *State) ClaimsOf(app, after string) iter.Seq[*claim.Claim] {
	return s.claimsIn(s.hostsByApp, app, after)
}

// claimsIn reads an index whose keys are those of appHostKey.
func (s *State) claimsIn(index set, app, after string) iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		prefix := appHostKey(app, "")
		for key := range index.keys(prefix + after + "\x00") {
			host, ofApp := strings.CutPrefix(key, prefix)
			if !ofApp {
				return
			}
			if c, _ := s.Claim(host); !yield(c) {
				return
			}
		}
	}
}

// Pending yields the claims that have a transition, a duty, or a rollback to come.
func (s *State) Pending() iter.Seq[*claim.Claim] { return s.claimsNamedIn(s.pending) }

// claimsNamedIn reads an index whose keys are hostnames.
func (s *State) claimsNamedIn(index set) iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		for name := range index.keys("") {
			if c, _ := s.Claim(name); !yield(c) {
				return
			}
		}
	}
}

// InTransition yields the claims that have a transition.
func (s *State) InTransition() iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		for c := range s.Pending() {
			if c.Transition != nil && !yield(c) {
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

// HostCountOn returns the number of hosts on a node. The empty name counts the hosts that have no holder.
func (s *State) HostCountOn(node string) int {
	count, _ := s.nodeCounts.get(node + "/")
	return count
}

func tally(counts *table[int], key string, by int) {
	if count, _ := counts.get(key); count+by > 0 {
		counts.put(key, count+by)
	} else {
		counts.remove(key)
	}
}

// putClaim takes over c, which nobody else may have yet.
func (s *State) putClaim(c *claim.Claim) {
	claim.Compact(c)
	old, known := s.claims.get(c.Name)
	if !known {
		s.hostsByApp.put(appHostKey(c.App, c.Name), struct{}{})
		s.incarnations.put(c.Incarnation, struct{}{})
		tally(&s.hostCounts, c.App, 1)
		tally(&s.nodeCounts, c.Holder.Node+"/", 1)
		if c.CreateKey != "" {
			s.hostsByKey.put(c.CreateKey, c.Name)
		}
		s.indexAliases(c.Name, nil, c.Aliases)
	} else {
		s.indexAliases(c.Name, old.Aliases, c.Aliases)
		if old.Holder.Node != c.Holder.Node {
			tally(&s.nodeCounts, old.Holder.Node+"/", -1)
			tally(&s.nodeCounts, c.Holder.Node+"/", 1)
		}
	}
	s.recount(c.Name, old, c)
	s.indexNeverIdle(old, c)
	s.claims.put(c.Name, c)
	if c.Transition != nil || len(c.Duties) > 0 || c.Return != "" {
		s.pending.put(c.Name, struct{}{})
	} else {
		s.pending.remove(c.Name)
	}
}

func (s *State) removeClaim(c *claim.Claim) {
	stored, _ := s.claims.get(c.Name)
	s.recount(c.Name, stored, nil)
	s.indexNeverIdle(stored, nil)
	s.claims.remove(c.Name)
	s.hostsByApp.remove(appHostKey(c.App, c.Name))
	s.incarnations.remove(c.Incarnation)
	tally(&s.hostCounts, c.App, -1)
	tally(&s.nodeCounts, c.Holder.Node+"/", -1)
	s.hostsByKey.remove(c.CreateKey)
	s.indexAliases(c.Name, c.Aliases, nil)
	s.pending.remove(c.Name)
}
