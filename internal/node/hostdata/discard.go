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

// Discard removes what the node holds of a host whose delete has its evidence.
func (k *Manager) Discard(ref state.HostRef) error {
	c, err := k.cfg.Cluster.State().Find(ref)
	if err != nil {
		return err
	}
	parking, parked := c.Transition.(claim.Parking)
	if !parked {
		return fault.New(fault.Stale, "%s is not parked, so its data stays", ref.Name)
	}
	return k.discard(ref, parking.Purge)
}

func (k *Manager) discard(ref state.HostRef, purge bool) error {
	k.forget(ref)
	if purge {
		if err := k.removeAside(func(incarnation string, _ time.Time) bool { return incarnation == ref.Incarnation }); err != nil {
			return err
		}
	}
	return k.dir(ref).Remove()
}

// clearStray removes the folder of a host that went while this node was away.
// Data that the cluster has never heard of is kept aside.
func (k *Manager) clearStray(now *state.State, incarnation string) error {
	k.mu.Lock()
	_, inUse := k.open[incarnation]
	k.mu.Unlock()
	if inUse {
		return nil
	}
	ref := state.HostRef{Incarnation: incarnation}
	remains, _ := now.RemainsOf(incarnation)
	if !remains.Deleted {
		if _, err := k.moveAside(ref, config.DefaultRetention); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return k.discard(ref, remains.Purged)
}
