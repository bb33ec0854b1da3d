package hostdata

import (
	"errors"
	"io/fs"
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
	if !remains.Deleted {
		if _, err := m.moveAside(ref, config.DefaultRetention); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return m.discard(ref, remains.Purged)
}
