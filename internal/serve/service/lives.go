package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// findLife finds the life of a hostname whose stored data a call means. With no
// incarnation that is the host that exists, or else the only deleted one that is kept.
func (s *Service) findLife(ctx context.Context, spelling, incarnation string) (c *claim.Claim, deleted bool, err error) {
	name, err := names.Host(spelling)
	if err != nil {
		return nil, false, err
	}
	now := s.Cluster.State()
	present, exists := now.Resolve(name)
	if exists && (incarnation == "" || incarnation == present.Incarnation) {
		c, err = s.find(ctx, name)
		return c, false, err
	}
	lives := slices.DeleteFunc(now.DeletedLives(name, time.Now()), func(life state.Remains) bool { return !grantOf(ctx).ReachesApp(life.App) })
	if incarnation != "" && incarnation != wire.DeletedIncarnation {
		found := slices.IndexFunc(lives, func(life state.Remains) bool { return life.Host.Incarnation == incarnation })
		if found < 0 {
			return nil, false, fault.New(fault.NotFound, "no data is kept of the incarnation %.40q of %s%s", incarnation, name, listLives(lives))
		}
		return lives[found].Claim(), true, nil
	}
	switch {
	case len(lives) == 1:
		return lives[0].Claim(), true, nil
	case len(lives) > 1:
		return nil, false, fault.New(fault.Conflict, "%s was deleted more than once; choose one with --incarnation ID%s", name, listLives(lives))
	case incarnation == "":
		return nil, false, state.NoHost(name)
	}
	return nil, false, fault.New(fault.NotFound, "no data is kept of a deleted host named %s", name)
}

func listLives(lives []state.Remains) string {
	var lines []string
	for _, life := range lives {
		lines = append(lines, fmt.Sprintf("\n%s: a deleted host of %s, kept until %s", life.Host.Incarnation, names.ShortApp(life.App), life.Until.UTC().Format(time.RFC3339)))
	}
	return strings.Join(lines, "")
}

// findStored is findLife on the node that is about to read the data.
func (s *Service) findStored(ctx context.Context, spelling, incarnation string) (c *claim.Claim, deleted bool, err error) {
	c, deleted, err = s.findLife(ctx, spelling, incarnation)
	if err == nil && !s.readsStoreOf(c.Region) {
		return nil, false, fault.New(fault.Unavailable, "%s changed while the call was on its way; try again", c.Name)
	}
	if err == nil && deleted {
		err = s.refusePredecessors(ctx, c)
	}
	return c, deleted, err
}

// refusePredecessors keeps an account from the deleted hosts of an earlier account that had its name.
func (s *Service) refusePredecessors(ctx context.Context, c *claim.Claim) error {
	account, known := s.Cluster.State().Account(grantOf(ctx).Account)
	if !known {
		return nil
	}
	points, err := s.Data.Points(ctx, c)
	if err == nil && (len(points) == 0 || points[0].Time.Before(account.CreatedAt)) {
		return state.NoHost(c.Name)
	}
	return err
}

func (s *Service) readsStoreOf(region string) bool { return s.Data != nil && s.Self.Region == region }

// locateStored returns a host's holder, or for a deleted host any worker of its region.
func (s *Service) locateStored(ctx context.Context, name, incarnation string) (state.Node, error) {
	c, deleted, err := s.findLife(ctx, name, incarnation)
	switch {
	case err != nil:
		return state.Node{}, err
	case !deleted:
		return s.holder(ctx, c)
	case s.readsStoreOf(c.Region):
		return state.Node{}, nil
	}
	return s.Cluster.State().Choose(c.Region, "")
}
