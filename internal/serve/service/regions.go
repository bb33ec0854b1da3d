package service

import (
	"context"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/store"
)

// Regions implements api.Backend.
func (s *Service) Regions(context.Context) (list wire.RegionList, _ error) {
	now := s.Cluster.State()
	for region := range now.Regions() {
		list.Regions = append(list.Regions, regionView(now, region.Name))
	}
	return list, nil
}

func regionView(now *state.State, name string) wire.Region {
	region, _ := now.Region(name)
	view := wire.Region{Name: name, Store: region.Store.URL, Nodes: len(now.NodesIn(name))}
	for c := range now.Claims("") {
		if c.Region == name {
			view.Hosts++
		}
	}
	if m := region.Migration; m.Phase != "" {
		view.Migration = &wire.Migration{State: string(m.Phase), Store: m.To.URL}
	} else if m.Failure != "" {
		view.Migration = &wire.Migration{State: "failed", Message: m.Failure}
	}
	return view
}

// storeAt names a new store. The id follows from the place, so that a second try finds the store that the first one made.
func (s *Service) storeAt(url string) (state.Store, error) {
	url = strings.TrimSpace(url)
	if err := store.CheckURL(url); err != nil {
		return state.Store{}, err
	}
	now := s.Cluster.State()
	for region := range now.Regions() {
		if region.Store.URL != url && store.Overlap(region.Store.URL, url) {
			return state.Store{}, fault.New(fault.Conflict, "that store and the one of region %s lie one inside the other; each needs a place of its own", region.Name)
		}
	}
	return state.Store{ID: now.Meta().ClusterID + "-" + ident.HashToken(url)[:16], URL: url}, nil
}

// AddRegion implements api.Backend.
func (s *Service) AddRegion(ctx context.Context, req wire.NewRegion) (wire.Region, error) {
	if err := names.Label("region", req.Name); err != nil {
		return wire.Region{}, err
	}
	at, err := s.storeAt(req.Store)
	if err != nil {
		return wire.Region{}, err
	}
	after, err := s.catalog(ctx, state.AddRegion{Name: req.Name, Store: at})
	if err != nil {
		return wire.Region{}, err
	}
	return regionView(after, req.Name), nil
}

// RemoveRegion implements api.Backend.
func (s *Service) RemoveRegion(ctx context.Context, name string, abandon bool) error {
	_, err := s.catalog(ctx, state.RemoveRegion{Name: name, Abandon: abandon})
	return err
}

// Migrate implements api.Backend.
func (s *Service) Migrate(ctx context.Context, name string, req wire.Migrate, detach bool) (wire.Region, error) {
	to, err := s.storeAt(req.Store)
	if err != nil {
		return wire.Region{}, err
	}
	if _, err := s.Cluster.Propose(ctx, state.BeginMigration{Region: name, To: to}); err != nil {
		return wire.Region{}, err
	}
	after, err := s.Cluster.Await(ctx, func(now *state.State) bool {
		region, _ := now.Region(name)
		return detach || region.Migration.To != to
	})
	if err != nil {
		return wire.Region{}, fault.New(fault.Timeout, "the region %s has not changed its store yet, and the migration continues; see: torpor region list", name)
	}
	if region, _ := after.Region(name); !detach && region.Store.URL != to.URL {
		return wire.Region{}, fault.New(fault.StoreUnavailable, "the region %s keeps its store: %s", name, region.Migration.Failure)
	}
	s.awaitStores(ctx, func(now *state.State) bool { return now.Cataloged(after.Meta().Revision) })
	return regionView(after, name), nil
}

// CancelMigration implements api.Backend.
func (s *Service) CancelMigration(ctx context.Context, name string) (wire.Region, error) {
	region, err := s.Cluster.State().FindRegion(name)
	if err != nil {
		return wire.Region{}, err
	}
	if region.Migration.Phase == "" {
		return wire.Region{}, fault.New(fault.Conflict, "the region %s is not migrating", name)
	}
	cancel := state.AdvanceMigration{Region: name, To: region.Migration.To, From: region.Migration.Phase, Failure: "an operator cancelled the migration"}
	after, err := s.Cluster.Propose(ctx, cancel)
	if err != nil {
		return wire.Region{}, err
	}
	return regionView(after, name), nil
}
