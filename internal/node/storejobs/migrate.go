package storejobs

import (
	"context"
	"errors"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/storage/store"
)

// RouteOf returns where a region's store calls go.
func RouteOf(region state.Region) store.Route {
	main, mirror := region.Route()
	return store.Route{Main: store.Place(main), Mirror: store.Place(mirror)}
}

// Found gives an unused store its id, once the store has passed its self-test. It may be repeated.
func Found(ctx context.Context, at state.Store) (err error) {
	fresh, err := store.Open(ctx, at.URL, store.Options{Create: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fresh.Close()) }()
	if err := store.Check(ctx, fresh); err != nil {
		return err
	}
	id, err := store.Identify(ctx, fresh, "")
	if err != nil {
		return err
	}
	if id == "" {
		// A migration removes from its new store whatever the old one lacks.
		if empty, err := store.Empty(ctx, fresh); err != nil {
			return err
		} else if !empty {
			return fault.New(fault.Conflict, "the store holds other files; give an empty directory, or a prefix of its own")
		}
	}
	return store.Initialize(ctx, fresh, at.ID)
}

func (s *Runner) prepare(ctx context.Context, region state.Region) error {
	if region.Migration.Phase != state.Checking {
		return fault.New(fault.Stale, "the region %s is not about to migrate", region.Name)
	}
	return Found(ctx, region.Migration.To)
}

// awaitPhase returns once this node reaches the new store, and has no write left that followed an earlier phase.
func (s *Runner) awaitPhase(ctx context.Context, region state.Region) error {
	if region.Migration.Phase == state.Checking {
		fresh, err := s.cfg.Store.StoreAt(ctx, store.Place(region.Migration.To))
		if err != nil {
			return err
		}
		return store.Check(ctx, fresh)
	}
	return s.cfg.Store.AwaitCalls(ctx)
}

func (s *Runner) copy(ctx context.Context, region state.Region) error {
	if region.Migration.Phase != state.Copying {
		return fault.New(fault.Stale, "the region %s is not copying its store", region.Name)
	}
	s.copying.Lock()
	defer s.copying.Unlock()
	var logged time.Time
	return s.cfg.Store.Copy(ctx, RouteOf(region), func(objects int, bytes int64) {
		if time.Since(logged) > 10*time.Second {
			logged = time.Now()
			s.cfg.Log.Info("copying the store", "region", region.Name, "objects", objects, "bytes", bytes)
		}
	})
}
