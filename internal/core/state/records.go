package state

import (
	"iter"

	"torpor/internal/core/claim"
)

// Record is one entry of a snapshot.
type Record interface {
	restore(s *State)
}

// Host is a claim as a Record.
type Host struct{ *claim.Claim }

func (m Meta) restore(s *State)      { s.meta = m }
func (n Node) restore(s *State)      { s.nodes.put(n.Name, n) }
func (r Region) restore(s *State)    { s.regions.put(r.Name, r) }
func (r Remains) restore(s *State)   { s.remains.put(r.Host.Incarnation, r) }
func (t Token) restore(s *State)     { s.tokens.put(t.Hash, t) }
func (a Account) restore(s *State)   { s.accounts.put(a.Name, a) }
func (i Invite) restore(s *State)    { s.invites.put(i.Hash, i) }
func (r Removal) restore(s *State)   { s.removed.put(r.ID, r) }
func (c Caller) restore(s *State)    { s.callers.put(c.Node, c) }
func (a App) restore(s *State)       { s.putApp(a) }
func (b *Build) restore(s *State)    { s.builds.put(b.ID.String(), b) }
func (o Operation) restore(s *State) { s.putOperation(*o.Operation) }
func (h Host) restore(s *State)      { s.putClaim(h.Claim) }

func (m *Maintenance) restore(s *State)  { s.maintenance = m }
func (t Timetable) restore(s *State)     { s.timetables.put(t.key(), t) }
func (c ScheduledCall) restore(s *State) { s.calls.put(c.Key(), c) }
func (e AuditEntry) restore(s *State)    { s.putAuditEntry(e) }
func (l NodeLoss) restore(s *State)      { s.losses.put(lossKey(l.Node.Enrollment), l) }
func (t Takeover) restore(s *State)      { s.takeovers.put(t.key(), t) }

// Records yields all that is needed to rebuild the state, in a fixed order.
func (s *State) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		more := yield(s.meta) && each(s.nodes, yield) && each(s.regions, yield) && each(s.tokens, yield) &&
			each(s.accounts, yield) && each(s.invites, yield) && each(s.removed, yield) && each(s.callers, yield) &&
			each(s.apps, yield) && each(s.builds, yield) && each(s.remains, yield) && each(s.operations, yield) &&
			(s.maintenance == nil || yield(s.maintenance)) &&
			each(s.timetables, yield) && each(s.calls, yield) && each(s.audit, yield) &&
			each(s.losses, yield) && each(s.takeovers, yield)
		if !more {
			return
		}
		for c := range s.claims.all() {
			if !yield(Host{c}) {
				return
			}
		}
	}
}

func each[T Record](t table[T], yield func(Record) bool) bool {
	for record := range t.all() {
		if !yield(record) {
			return false
		}
	}
	return true
}

// Restore rebuilds a state from its records, which it takes over, and stops at the first error.
func Restore(records iter.Seq2[Record, error]) (*State, error) {
	s := &State{}
	// These tables have a row for each host.
	defer s.claims.inPlace()()
	defer s.hostsByApp.inPlace()()
	defer s.incarnations.inPlace()()
	defer s.hostsByKey.inPlace()()
	for record, err := range records {
		if err != nil {
			return nil, err
		}
		record.restore(s)
	}
	return s, nil
}
