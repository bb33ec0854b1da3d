package state

import (
	"slices"
	"time"
)

// FormerLedger is a store that took the cluster's usage until a time.
type FormerLedger struct {
	Region string
	// Store is the id of the region's store, since another region may get the name.
	Store string
	Until time.Time
}

// MainRegion returns the region whose store takes what belongs to no host: certificates and new usage.
func (s *State) MainRegion() string {
	return s.LedgerRegions()[0]
}

// LedgerRegions returns the regions whose stores reports read, MainRegion first.
// That is the first node's region alone, so that removing another loses nothing. Once it has no node with a store, it is all that have one.
func (s *State) LedgerRegions() (regions []string) {
	for node := range s.Nodes() {
		if node.KeepsData() {
			regions = append(regions, node.Region)
		}
	}
	if len(regions) == 0 || slices.Contains(regions, s.meta.Home) {
		return []string{s.meta.Home}
	}
	slices.Sort(regions)
	return slices.Compact(regions)
}

// UnreadLedgers returns the former ledgers that are not among LedgerRegions.
func (s *State) UnreadLedgers() []FormerLedger {
	read := s.LedgerRegions()
	return slices.DeleteFunc(slices.Clone(s.meta.FormerLedgers), func(former FormerLedger) bool {
		region, _ := s.Region(former.Region)
		isFormer := func(store Store) bool { return store.ID == former.Store }
		return slices.Contains(read, former.Region) && (isFormer(region.Store) || slices.ContainsFunc(region.Former, isFormer))
	})
}

// noteLedgerMove follows a change of the members. before is the region that took new usage until then.
func (tx *txn) noteLedgerMove(before string) {
	// The first release would stop at the record, as at that of a loss.
	_, someLack := tx.memberWithout(KeepsLosses)
	region, known := tx.Region(before)
	if someLack || !known || tx.MainRegion() == before {
		return
	}
	others := slices.DeleteFunc(slices.Clone(tx.meta.FormerLedgers), func(former FormerLedger) bool { return former.Store == region.Store.ID })
	tx.meta.FormerLedgers = append(others, FormerLedger{Region: before, Store: region.Store.ID, Until: tx.now})
	tx.revise()
}
