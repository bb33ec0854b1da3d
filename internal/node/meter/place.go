package meter

import (
	"slices"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/storage/ledger"
)

// ledgerRegions returns the regions whose stores have the cluster's usage, the one that takes new batches first.
// That is the first node's region alone, so that removing another loses nothing. Once it has no node with a store, it is all that have one.
func ledgerRegions(now *state.State) (regions []string) {
	for node := range now.Nodes() {
		if node.Is(state.Control) || node.Is(state.Worker) {
			regions = append(regions, node.Region)
		}
	}
	if home := now.Meta().Home; len(regions) == 0 || slices.Contains(regions, home) {
		return []string{home}
	}
	slices.Sort(regions)
	return slices.Compact(regions)
}

// ledgerOf returns a region's ledger. That of another region can only be read.
func (m *Meter) ledgerOf(region string) *ledger.Ledger {
	if region == m.cfg.Region {
		return m.ledger
	}
	return ledger.New(m.cfg.RemoteStore(region), m.cfg.Key)
}

func noStoreNode(region string) error {
	return fault.New(fault.Unavailable, "no control node or worker of region %s is up; see: torpor node list", region)
}
