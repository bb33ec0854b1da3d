// Package recovery rebuilds a lost cluster's state from its stores and its key.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/node/storejobs"
	"torpor/internal/storage/store"
)

// Stores is the stores of a cluster's regions. Opening them changes nothing.
type Stores struct {
	// Region is the one whose store was given, and URL where that region's store is now.
	Region, URL string

	key     crypt.Key
	given   store.Place
	skip    []string
	catalog *state.State
	byID    map[string]store.Store
}

// Open finds a cluster's stores from any one of them, except those of the regions in skip.
func Open(ctx context.Context, url string, key crypt.Key, skip []string) (_ *Stores, err error) {
	first, err := store.Open(ctx, url, store.Options{})
	if err != nil {
		return nil, err
	}
	s := &Stores{key: key, skip: skip, given: store.Place{URL: url}}
	s.given.ID, err = store.Identify(ctx, first, "")
	s.byID = map[string]store.Store{s.given.ID: first}
	if err == nil && s.given.ID == "" {
		err = fault.New(fault.NotFound, "no cluster has used that store; check --store")
	}
	if err == nil {
		s.catalog, err = storejobs.ReadCatalog(ctx, first, key)
	}
	if errors.Is(err, crypt.ErrWrongKey) {
		err = fault.New(fault.Invalid, "the key is not that of the cluster which used this store; check --key")
	}
	if err == nil {
		err = s.refresh(ctx)
	}
	if err == nil {
		err = s.checkSkipped()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stores) checkSkipped() error {
	for _, name := range s.skip {
		if _, known := s.catalog.Region(name); !known {
			return fault.New(fault.NotFound, "the cluster has no region %q; check --skip-region", name)
		}
	}
	return nil
}

// regions returns the regions that are being recovered.
func (s *Stores) regions() []state.Region {
	return slices.DeleteFunc(slices.Collect(s.catalog.Regions()), func(r state.Region) bool { return slices.Contains(s.skip, r.Name) })
}

// Regions names the regions that are being recovered.
func (s *Stores) Regions() (names []string) {
	for _, region := range s.regions() {
		names = append(names, region.Name)
	}
	return names
}

// refresh opens the stores that the catalog names, and goes on from any newer catalog that it finds there.
func (s *Stores) refresh(ctx context.Context) error {
	for _, region := range s.regions() {
		main, _ := region.Route()
		if main.ID == s.given.ID {
			s.Region, s.URL = region.Name, s.given.URL
		} else if former, ok := find(append(slices.Clip(region.Former), region.Store), s.given.ID); ok {
			// To follow a copy would fence a cluster that its operator may only have meant to rehearse for.
			if former.URL != s.given.URL {
				return fault.New(fault.Conflict, "region %s has migrated from the store that this one may be a copy of, to %s\n"+
					"give --store a copy of that, or that itself to replace the cluster which uses it", region.Name, main.URL)
			}
			s.Region, s.URL = region.Name, main.URL
		}
		found, err := s.read(ctx, main)
		// The catalog may not have heard that a new region's first node joined, so such a store is tried too.
		if err != nil && region.Cataloged > 0 {
			return fmt.Errorf("the store of region %s: %w\nto recover without its hosts, add --skip-region %[1]s", region.Name, err)
		}
		if found != nil && newer(found.Meta(), s.catalog.Meta()) {
			s.catalog = found
			return s.refresh(ctx)
		}
	}
	if s.Region == "" {
		return fault.New(fault.Invalid, "that store belongs to no region that is being recovered; give --store one that does")
	}
	return nil
}

func newer(a, b state.Meta) bool {
	if a.Generation != b.Generation {
		return a.Generation > b.Generation
	}
	return a.Revision > b.Revision
}

func find(stores []state.Store, id string) (state.Store, bool) {
	if i := slices.IndexFunc(stores, func(at state.Store) bool { return at.ID == id }); i >= 0 {
		return stores[i], true
	}
	return state.Store{}, false
}

func (s *Stores) read(ctx context.Context, at state.Store) (*state.State, error) {
	if s.byID[at.ID] == nil {
		opened, err := store.Open(ctx, at.URL, store.Options{})
		if err != nil {
			return nil, err
		}
		if _, err := store.Identify(ctx, opened, at.ID); err != nil {
			return nil, errors.Join(err, opened.Close())
		}
		s.byID[at.ID] = opened
	}
	return storejobs.ReadCatalog(ctx, s.byID[at.ID], s.key)
}

// Close closes the stores.
func (s *Stores) Close() (err error) {
	for _, opened := range s.byID {
		err = errors.Join(err, opened.Close())
	}
	return err
}
