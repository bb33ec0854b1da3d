package hostdata

import (
	"context"
	"errors"
	"os"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
)

// Survey reads the record of each host that has a folder here, to learn the
// sleepers' sizes. It calls unfinished for those whose last wake is not over,
// or whose data is now another node's, and removes the folders of hosts that are gone.
// Last, since an upload follows, it calls unfinished for the sleepers whose HOME is not saved.
func (m *Manager) Survey(ctx context.Context, unfinished func(*claim.Claim)) error {
	entries, err := os.ReadDir(m.cfg.Hosts)
	strays := map[string]bool{}
	for _, entry := range entries {
		strays[entry.Name()] = true
	}
	var withHome []*claim.Claim
	now := m.cfg.Cluster.State()
	for c := range now.Claims("") {
		if ctx.Err() != nil {
			return nil
		}
		if strays[c.Incarnation] {
			delete(strays, c.Incarnation)
			if m.surveyHost(c, unfinished) && m.HasUnsavedHome(state.RefOf(c)) {
				withHome = append(withHome, c)
			}
		}
	}
	for incarnation := range strays {
		err = errors.Join(err, m.clearStray(now, incarnation))
	}
	failpoint.Pause(ctx, "saving-homes", "node")
	for _, c := range withHome {
		if ctx.Err() == nil {
			unfinished(c)
		}
	}
	return err
}

func (m *Manager) surveyHost(c *claim.Claim, unfinished func(*claim.Claim)) (asleep bool) {
	ref := state.RefOf(c)
	record, err := m.dir(ref).Read()
	unproven := err != nil || record.Proof == ""
	elsewhere := c.Holder.Node != m.self().Node && c.Holder.Node != ""
	if unproven || elsewhere && record.Position.Epoch > 0 {
		unfinished(c)
		return false
	}
	found := sleeper{name: c.Name, bytes: record.Bytes, used: m.dir(ref).LastUsed().UnixMicro()}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.sleepers.has(ref) && record.Position.Epoch > 0 {
		m.sleepers.put(c.Incarnation, found)
	}
	return record.Position.Epoch > 0
}
