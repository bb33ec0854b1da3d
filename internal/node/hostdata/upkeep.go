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
func (m *Manager) Upkeep(ctx context.Context) {
	m.expireDue()
	m.tendStandbys(ctx)
}
