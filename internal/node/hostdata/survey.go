package hostdata

import (
	"context"
	"errors"
	"os"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// Survey reads the record of each host that has a folder here, to learn the
// sleepers' sizes. It calls unfinished for those whose last wake is not over,
// or whose data is now another node's, and removes the folders of hosts that are gone.
func (m *Manager) Survey(ctx context.Context, unfinished func(*claim.Claim)) error {
	entries, err := os.ReadDir(m.cfg.Hosts)
	strays := map[string]bool{}
	for _, entry := range entries {
		strays[entry.Name()] = true
	}
	now := m.cfg.Cluster.State()
	for c := range now.Claims("") {
		if ctx.Err() != nil {
			return nil
		}
		if strays[c.Incarnation] {
			delete(strays, c.Incarnation)
			m.surveyHost(c, unfinished)
		}
	}
	for incarnation := range strays {
		err = errors.Join(err, m.clearStray(now, incarnation))
	}
	return err
}

func (m *Manager) surveyHost(c *claim.Claim, unfinished func(*claim.Claim)) {
	ref := state.RefOf(c)
	record, err := m.dir(ref).Read()
	unproven := err != nil || record.Proof == ""
	elsewhere := c.Holder.Node != m.self().Node && c.Holder.Node != ""
	if unproven || elsewhere && record.Position.Epoch > 0 {
		unfinished(c)
		return
	}
	found := sleeper{name: c.Name, bytes: record.Bytes, used: m.dir(ref).LastUsed().UnixMicro()}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.sleepers.has(ref) && record.Position.Epoch > 0 {
		m.sleepers.put(c.Incarnation, found)
	}
}
