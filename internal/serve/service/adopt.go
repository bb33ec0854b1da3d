package service

import (
	"context"
	"fmt"
	"reflect"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// Adopt implements api.Backend.
func (s *Service) Adopt(ctx context.Context, spelling string) (wire.Host, error) {
	name, err := names.Host(spelling)
	if err != nil {
		return wire.Host{}, err
	}
	found, err := s.orphan(ctx, name)
	if c, claimed := s.Cluster.State().Claim(name); claimed && fault.CodeOf(err) == fault.NotFound {
		return s.view(ctx, c), nil
	} else if err != nil {
		return wire.Host{}, err
	}
	// The first search may have taken long, and its cluster may not have been quite dead.
	if again, err := s.orphan(ctx, name); err != nil {
		return wire.Host{}, err
	} else if !reflect.DeepEqual(again, found) {
		return wire.Host{}, fault.New(fault.Stale, "the record of %s changed while it was read; try again", name)
	}
	if err := s.Cluster.State().Understood(state.RolloutRules); err != nil && found.Transition != nil {
		return wire.Host{}, fmt.Errorf("the data of %s must first go back to before a migration: %w", name, err)
	}
	if _, err := s.Cluster.Propose(ctx, state.Adopt{Host: found}); err != nil {
		return wire.Host{}, err
	}
	return s.view(ctx, found), nil
}

// orphan returns the newest life of a hostname that has a record and no claim.
func (s *Service) orphan(ctx context.Context, name string) (newest *claim.Claim, err error) {
	findings, err := s.StoreJobs.Search(ctx, name)
	if err != nil {
		return nil, err
	}
	for _, of := range state.ByIncarnation(findings) {
		if c := s.Cluster.State().RecoverClaim(of); c != nil && (newest == nil || c.CreatedAt.After(newest.CreatedAt)) {
			newest = c
		}
	}
	if newest == nil {
		return nil, fault.New(fault.NotFound, "no store has a record of %s that lacks a claim", name)
	}
	return newest, nil
}
