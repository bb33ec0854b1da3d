package hostdata

import (
	"context"
	"errors"
	"os"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// Survey reads the record of each host that has a folder here, to learn what
// the sleepers hold. It calls unsettled for those whose last wake is not over,
// or whose data is now another node's, and clears away those that are gone.
func (k *Manager) Survey(ctx context.Context, unsettled func(*claim.Claim)) error {
	entries, err := os.ReadDir(k.cfg.Hosts)
	strays := map[string]bool{}
	for _, entry := range entries {
		strays[entry.Name()] = true
	}
	now := k.cfg.Cluster.State()
	for c := range now.Claims("") {
		if ctx.Err() != nil {
			return nil
		}
		if strays[c.Incarnation] {
			delete(strays, c.Incarnation)
			k.surveyHost(c, unsettled)
		}
	}
	for incarnation := range strays {
		err = errors.Join(err, k.clearStray(now, incarnation))
	}
	return err
}

func (k *Manager) surveyHost(c *claim.Claim, unsettled func(*claim.Claim)) {
	ref := state.RefOf(c)
	record, err := k.dir(ref).Read()
	if err != nil || record.Proof == "" || record.Position.Epoch > 0 && c.Holder.Node != k.self().Node && c.Holder.Node != "" {
		unsettled(c)
		return
	}
	found := sleeper{name: c.Name, bytes: record.Bytes, used: k.dir(ref).Used().UnixMicro()}
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.sleepers.has(ref) && record.Position.Epoch > 0 {
		k.sleepers.put(c.Incarnation, found)
	}
}
