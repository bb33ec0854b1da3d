package recovery

import (
	"context"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lease"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
	"torpor/internal/node/storejobs"
	"torpor/internal/storage/store"
)

// TakeOver fences every cluster that has used the stores, and returns the first
// state of the one that replaces them. It may be repeated.
func (s *Stores) TakeOver(ctx context.Context, clusterID string) (recovered *state.State, orphans []*claim.Claim, err error) {
	for fenced := 0; fenced < len(s.byID); {
		fenced = len(s.byID)
		if err := s.fence(ctx); err != nil {
			return nil, nil, err
		}
		if err := s.refresh(ctx); err != nil {
			return nil, nil, err
		}
	}
	var findings []state.Finding
	opened := map[string]store.Store{}
	for _, region := range s.regions() {
		if main, _ := region.Route(); s.byID[main.ID] != nil {
			opened[region.Name] = s.byID[main.ID]
			found, err := storejobs.Survey(ctx, region.Name, opened[region.Name], s.key, func(string) bool { return true })
			if err != nil {
				return nil, nil, err
			}
			findings = append(findings, found...)
		}
	}
	recovered, orphans = s.catalog.Recovered(clusterID, findings, time.Now())
	// The catalog's URL may lead to the original of a copy, which is not fenced and may still be in use.
	recovered = recovered.WithStoreAt(state.Store(s.given))
	for name, in := range opened {
		recovered, _, err = recovered.Apply(1, time.Now(), state.NoteCatalog{Region: name, Revision: 1})
		if err == nil {
			err = storejobs.WriteCatalog(ctx, in, s.key, recovered)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return recovered, orphans, nil
}

// fence returns once no node of an earlier cluster can acknowledge a write, or has a valid witness lease.
func (s *Stores) fence(ctx context.Context) error {
	for _, region := range s.regions() {
		// In a migration, nodes differ on which of two stores they read. Their writes need both.
		if _, mirror := region.Route(); mirror.ID != "" {
			_, _ = s.read(ctx, mirror) // if it is lost, no write that needs it is acknowledged
		}
	}
	spared := s.spared(ctx)
	for id, in := range s.byID {
		if _, ok := find(spared, id); ok {
			continue
		}
		clusters, err := store.Clusters(ctx, in)
		if err != nil {
			return err
		}
		for _, cluster := range append(clusters, s.catalog.Meta().ClusterID) {
			if err := store.FenceCluster(ctx, in, cluster); err != nil {
				return err
			}
		}
	}
	return wait.Sleep(ctx, lease.WitnessOver)
}
