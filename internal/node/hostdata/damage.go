package hostdata

import (
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
)

// damage is what compaction found wrong with a host's current epoch. Rounds
// added to that epoch cannot be restored, so the next wake starts a new one
// from the local copy.
type damage struct {
	epoch uint64
	err   error
}

func (m *Manager) noteDamage(ref state.HostRef, found damage) {
	m.mu.Lock()
	m.damaged[ref] = found
	m.mu.Unlock()
	wait.Signal(m.attention)
}

func (m *Manager) damageOf(ref state.HostRef, epoch uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.damaged[ref]; found.epoch == epoch {
		return found.err
	}
	return nil
}

// Damaged returns the hosts that a restart would mend.
func (m *Manager) Damaged() (refs []state.HostRef) {
	now := m.cfg.Cluster.State()
	m.mu.Lock()
	defer m.mu.Unlock()
	for ref, found := range m.damaged {
		switch c, err := now.Find(ref); {
		case err != nil || c.Source.Epoch != found.epoch:
			delete(m.damaged, ref)
		case m.sleepers.has(ref) || m.open[ref.Incarnation] != nil:
			refs = append(refs, ref)
		}
	}
	return refs
}
