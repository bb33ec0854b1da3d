package recovery

import (
	"context"
	"slices"

	"torpor/internal/core/state"
	"torpor/internal/storage/store"
)

// Twins reports whether two URLs lead to one store, or to a store and its copy.
func Twins(ctx context.Context, a, b string) bool {
	id := idAt(ctx, a)
	return id != "" && id == idAt(ctx, b)
}

func idAt(ctx context.Context, url string) string {
	opened, err := store.Open(ctx, url, store.Options{})
	if err != nil {
		return ""
	}
	defer func() { _ = opened.Close() }()    // nothing was written
	id, _ := store.Identify(ctx, opened, "") // one that cannot be read is nobody's twin
	return id
}

// spared returns the region's other stores if the given one may be a copy, since they serve the original's cluster.
func (s *Stores) spared(ctx context.Context) []state.Store {
	region, _ := s.catalog.Region(s.Region)
	main, mirror := region.Route()
	others := slices.DeleteFunc(append(slices.Clone(region.Former), mirror), func(at state.Store) bool { return at.ID == main.ID || s.byID[at.ID] == nil })
	if len(others) == 0 || !s.MayBeCopy(ctx) {
		return nil
	}
	return others
}

// MayBeCopy is false only if the given store is shown to be the one at the URL that its region has for it.
func (s *Stores) MayBeCopy(ctx context.Context) bool {
	region, _ := s.catalog.Region(s.Region)
	main, _ := region.Route()
	if main.ID != s.given.ID || main.URL == s.given.URL {
		return false
	}
	named, err := store.Open(ctx, main.URL, store.Options{})
	if err != nil {
		return true
	}
	defer func() { _ = named.Close() }() // nothing was written
	same, _ := store.Same(ctx, s.byID[s.given.ID], named)
	return !same
}
