package hostdata

import (
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/storage/history"
)

const (
	// expiryRetry is when to come back to a history whose compaction has failed or was put off.
	expiryRetry = 5 * time.Minute
	// maxExpiring bounds the compactions that wait for their turn.
	maxExpiring = 16
)

// expiry is when something of a host's history may next go. A host with nothing left to go has none.
type expiry struct {
	name string
	// at is in Unix milliseconds.
	at int64
}

// nextExpiry decides from the disk alone. It returns zero if nothing will expire.
func (m *Manager) nextExpiry(c *claim.Claim) time.Time {
	last := m.lastCompaction(c)
	saved := m.Saved(c)
	if saved == last.Base || saved == last.Seen {
		return last.Next
	}
	// The rounds that no compaction has seen are younger than the last one.
	unseen := last.At.Add(history.RoundWindow(m.cfg.Cluster.State().Retention(c)))
	if last.Next.IsZero() || unseen.Before(last.Next) {
		return unseen
	}
	return last.Next
}

// scheduleExpiry has a host's history compacted at a time, or with zero not at all.
func (m *Manager) scheduleExpiry(ref state.HostRef, at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at.IsZero() {
		delete(m.expiries, ref.Incarnation)
		return
	}
	m.expiries[ref.Incarnation] = expiry{name: ref.Name, at: at.UnixMilli()}
	m.firstExpiry = min(m.firstExpiry, at.UnixMilli())
}

// noticeExpiry schedules a host of this node that has saved a round or has just come here, unless its turn comes before a new round could expire.
func (m *Manager) noticeExpiry(c *claim.Claim) {
	m.mu.Lock()
	e, scheduled := m.expiries[c.Incarnation]
	m.mu.Unlock()
	inTime := scheduled && time.UnixMilli(e.at).Sub(m.cfg.SureTime()) <= history.RoundWindow(m.cfg.Cluster.State().Retention(c))
	if !inTime && c.Source.Epoch > 0 && !c.Leaving() {
		m.scheduleExpiry(state.RefOf(c), m.nextExpiry(c))
	}
}

// expireDue starts the compactions whose time has come. None wakes its host.
func (m *Manager) expireDue() {
	now := m.cfg.SureTime().UnixMilli()
	var due []state.HostRef
	m.mu.Lock()
	if m.firstExpiry <= now {
		m.firstExpiry = noExpiry
		for incarnation, e := range m.expiries {
			if e.at <= now && len(due)+len(m.compactions) < maxExpiring {
				due = append(due, state.HostRef{Name: e.name, Incarnation: incarnation})
				e.at = now + expiryRetry.Milliseconds()
				m.expiries[incarnation] = e
			}
			m.firstExpiry = min(m.firstExpiry, e.at)
		}
	}
	m.mu.Unlock()
	for _, ref := range due {
		m.compact(ref)
	}
}

const noExpiry = 1<<63 - 1
