package hostdata

import (
	"context"
	"time"

	"torpor/cluster"
	"torpor/internal/core/claim"
)

// UpkeepEvery is how often Upkeep is to be called.
const UpkeepEvery = time.Second

// Notice learns of the hosts that this node has, or is the standby of, from a change of the replicated state.
func (m *Manager) Notice(changes cluster.Changes) {
	now, self := m.cfg.Cluster.State(), m.self().Node
	if self == "" {
		return // Upkeep catches up once the node has enrolled
	}
	notice := func(c *claim.Claim) {
		m.mu.Lock()
		m.noticeStandby(c, self)
		m.mu.Unlock()
		if c.Holder.Node == self {
			m.noticeExpiry(c)
		}
	}
	if changes.All {
		for c := range now.Claims("") {
			notice(c)
		}
		return
	}
	for name := range changes.Hosts {
		if c, found := now.Claim(name); found {
			notice(c)
		}
	}
}

// Upkeep does what is due for hosts that need not be awake for it: standbys, and the expiry of old points.
// One goroutine at a time may call it.
func (m *Manager) Upkeep(ctx context.Context) {
	// What was noticed before this enrollment may have been dropped as another holder's.
	self := m.self()
	if self != m.noticedAs {
		m.noticedAs = self
		m.Notice(cluster.Changes{All: true})
	}
	if self.Node == "" {
		return
	}
	m.expireDue()
	m.tendStandbys(ctx)
}
