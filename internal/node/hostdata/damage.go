package hostdata

import "torpor/internal/core/state"

// damage is what compaction found wrong with a host's current epoch. Rounds
// added to that epoch cannot be restored, so the next wake starts a new one
// from the local copy.
type damage struct {
	epoch uint64
	err   error
}

func (k *Manager) noteDamage(ref state.HostRef, found damage) {
	k.mu.Lock()
	k.damaged[ref] = found
	k.mu.Unlock()
	k.callAttention()
}

func (k *Manager) damageOf(ref state.HostRef, epoch uint64) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if found := k.damaged[ref]; found.epoch == epoch {
		return found.err
	}
	return nil
}

// Damaged returns the hosts that a restart would mend.
func (k *Manager) Damaged() (refs []state.HostRef) {
	now := k.cfg.Cluster.State()
	k.mu.Lock()
	defer k.mu.Unlock()
	for ref, found := range k.damaged {
		switch c, err := now.Find(ref); {
		case err != nil || c.Source.Epoch != found.epoch:
			delete(k.damaged, ref)
		case k.sleepers.has(ref) || k.open[ref.Incarnation] != nil:
			refs = append(refs, ref)
		}
	}
	return refs
}
