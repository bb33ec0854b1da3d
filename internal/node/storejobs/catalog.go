package storejobs

import (
	"bytes"
	"context"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/network/codec"
	"torpor/internal/storage/catalog"
	"torpor/internal/storage/store"
)

// writeCatalog uploads every build, and only then writes the catalog that names them.
func (s *Runner) writeCatalog(ctx context.Context) error {
	s.cataloging.Lock()
	defer s.cataloging.Unlock()
	now, uploaded := s.cfg.Cluster.State(), map[string]bool{}
	for b := range now.Builds() {
		id := b.ID.Content()
		if !s.uploaded[id] && !uploaded[id] {
			if err := s.ensureUploaded(ctx, id); err != nil {
				return err
			}
		}
		uploaded[id] = true
	}
	if err := WriteCatalog(ctx, s.cfg.Store, s.cfg.Key, now); err != nil {
		return err
	}
	first := s.uploaded == nil
	if first {
		s.warnOfVersions(ctx)
	}
	dropped := false
	for id := range s.uploaded {
		dropped = dropped || !uploaded[id]
	}
	s.uploaded = uploaded
	if !first && !dropped {
		return nil
	}
	if err := s.guard(ctx); err != nil {
		return err
	}
	// What a sweep cannot do must not delay every later change. The next one tries again.
	if err := s.sweepBuilds(ctx); err != nil && ctx.Err() == nil {
		s.cfg.Log.Warn("could not remove unused builds from the store", "error", err)
	}
	return nil
}

func (s *Runner) ensureUploaded(ctx context.Context, id string) error {
	if has, err := s.catalog.HasBuild(ctx, id); has || err != nil {
		return err
	}
	err := s.Fetch(ctx, id)
	if err == nil {
		err = s.storeCached(ctx, id)
	}
	if code := fault.CodeOf(err); code == fault.NotFound || code == fault.InvalidBuild {
		// To wait for a build that nobody has would delay every later change.
		s.cfg.Log.Error("a build is in no store, so a recovered cluster would lack it; deploy it again", "build", id, "error", err)
		return nil
	}
	return err
}

// ReadCatalog returns the newest description of a cluster that a store has.
func ReadCatalog(ctx context.Context, in store.Store, key crypt.Key) (*state.State, error) {
	data, err := catalog.New(in, key).Index(ctx)
	if err != nil {
		return nil, err
	}
	return codec.ReadSnapshot(bytes.NewReader(data))
}

// WriteCatalog writes the catalog of the state now to a store.
func WriteCatalog(ctx context.Context, in store.Store, key crypt.Key, now *state.State) error {
	data, err := encode(now.Catalog())
	if err != nil {
		return err
	}
	return catalog.New(in, key).PutIndex(ctx, now.Meta().Generation, now.Meta().Revision, data)
}
