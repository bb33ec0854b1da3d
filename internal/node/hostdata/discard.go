package hostdata

import (
	"fmt"
	"os"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
)

// Discard removes what the node has of a deleted host whose stop is proven.
func (m *Manager) Discard(ref state.HostRef) error {
	c, err := m.cfg.Cluster.State().Find(ref)
	if err != nil {
		return err
	}
	parking, parked := c.Transition.(claim.Parking)
	if !parked {
		return fault.New(fault.Stale, "%s is not parked, so its data stays", ref.Name)
	}
	return m.discard(ref, parking.Purge)
}

func (m *Manager) discard(ref state.HostRef, purge bool) error {
	m.forget(ref)
	if err := m.removeSpare(m.ctx, ref.Incarnation); err != nil {
		return err
	}
	if purge {
		if err := m.removeAside(func(incarnation string, _ time.Time) bool { return incarnation == ref.Incarnation }); err != nil {
			return err
		}
	}
	return m.dir(ref).Remove()
}

// clearStray removes the folder of a host that went while this node was away.
// Data that the cluster has never heard of is kept aside.
func (m *Manager) clearStray(now *state.State, incarnation string) error {
	m.mu.Lock()
	_, inUse := m.open[incarnation]
	m.mu.Unlock()
	if inUse {
		return nil
	}
	ref := state.HostRef{Incarnation: incarnation}
	remains, _ := now.RemainsOf(incarnation)
	if hasData(m.dir(ref)) && !remains.Deleted {
		until := time.Now().Add(config.DefaultRetention)
		place, err := m.moveAside(ref, config.DefaultRetention)
		if err != nil {
			return fmt.Errorf("set aside %s, which no claim names: %w", m.dir(ref), err)
		}
		m.cfg.Log.Warn("data that no claim names is set aside; copy it if it is needed, or see: torpor host adopt",
			"from", string(m.dir(ref)), "folder", place, "until", until.UTC().Format(time.RFC3339))
	}
	return m.discard(ref, remains.Purged)
}

// UnclaimedAside counts the incarnations that have data set aside here, and that the cluster knows neither as a host nor as a deleted one.
func (m *Manager) UnclaimedAside() int {
	entries, _ := os.ReadDir(m.cfg.Aside) // the folder is made when it is first needed
	now := m.cfg.Cluster.State()
	unclaimed := map[string]bool{}
	for _, entry := range entries {
		incarnation, _, _ := parseAside(entry.Name())
		remains, _ := now.RemainsOf(incarnation)
		if !now.Claimed(incarnation) && !remains.Deleted {
			unclaimed[incarnation] = true
		}
	}
	return len(unclaimed)
}
