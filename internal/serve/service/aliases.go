package service

import (
	"context"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// AddAlias implements api.Backend.
func (s *Service) AddAlias(ctx context.Context, name, spelling string) (wire.Host, error) {
	c, alias, err := s.aliasOf(ctx, name, spelling)
	if err != nil {
		return wire.Host{}, err
	}
	return s.changeRecord(ctx, c, state.AddAlias{Host: state.RefOf(c), Alias: alias})
}

// RemoveAlias implements api.Backend.
func (s *Service) RemoveAlias(ctx context.Context, name, spelling string) (wire.Host, error) {
	c, alias, err := s.aliasOf(ctx, name, spelling)
	if err != nil {
		return wire.Host{}, err
	}
	if !slices.Contains(c.Aliases, alias) {
		return wire.Host{}, fault.New(fault.NotFound, "%s has no alias %s; see: torpor host show %[1]s", c.Name, alias)
	}
	return s.changeRecord(ctx, c, state.RemoveAlias{Host: state.RefOf(c), Alias: alias})
}

func (s *Service) aliasOf(ctx context.Context, name, spelling string) (c *claim.Claim, alias string, err error) {
	c, err = s.find(ctx, name)
	if err == nil {
		alias, err = names.Host(spelling)
	}
	return c, alias, err
}
