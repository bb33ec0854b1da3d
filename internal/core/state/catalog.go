package state

import "iter"

// Catalog yields what a store must contain, besides its hosts' records, for a new
// cluster to be rebuilt from it.
func (s *State) Catalog() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		more := yield(s.meta) && each(s.regions, yield) && each(s.accounts, yield) && each(s.apps, yield) && each(s.builds, yield) &&
			(s.maintenance == nil || yield(s.maintenance))
		if !more {
			return
		}
		for token := range s.Tokens() {
			if token.Node == "" && !yield(token) {
				return
			}
		}
	}
}

// NoteCatalog says that a region's store has a revision of the catalog, and its builds.
type NoteCatalog struct {
	Region   string
	Revision uint64
}

func (cmd NoteCatalog) apply(tx *txn) error {
	region, err := tx.FindRegion(cmd.Region)
	if err != nil {
		return err
	}
	if region.Cataloged == 0 && region.Name != tx.meta.Home {
		// The other stores must say that this one is in use, or a recovery would skip it.
		tx.revise()
	}
	region.Cataloged = max(region.Cataloged, cmd.Revision)
	tx.regions.put(region.Name, region)
	return nil
}

// Cataloged reports whether every region that can be reached has the given revision.
func (s *State) Cataloged(revision uint64) bool {
	for region := range s.Regions() {
		if region.Cataloged < revision && len(s.StoreNodes(region.Name)) > 0 {
			return false
		}
	}
	return true
}
