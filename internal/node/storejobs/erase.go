package storejobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

type eraseAsk struct {
	App, Build string
	// FromStore asks for the region's store in place of the node's cache.
	FromStore bool
}

var eraseCall = rpc.Declare[eraseAsk, rpc.Nothing]("EraseCopies", rpc.Controls)

// EraseBuild removes a build that its app no longer names from every store and every node.
// It goes on after a failure, and may be repeated. It returns the nodes that are down, which remove their copies later.
func (s *Runner) EraseBuild(ctx context.Context, app, id string) (down []string, err error) {
	now := s.cfg.Cluster.State()
	var errs []error
	for region := range now.Regions() {
		if region.Cataloged == 0 && len(now.StoreNodes(region.Name)) == 0 {
			continue
		}
		err := s.inRegion(ctx, region.Name, func(ctx context.Context, node state.Node) error {
			_, err := eraseCall.Call(ctx, s.cfg.Peers, node.ID, eraseAsk{App: app, Build: id, FromStore: true})
			return err
		})
		if err != nil {
			errs = append(errs, fmt.Errorf("the store of region %s: %w", region.Name, err))
		}
	}
	for node := range now.Nodes() {
		switch {
		case !node.Is(state.Control) && !node.Is(state.Worker):
		case !now.IsUp(node):
			down = append(down, node.Name)
		default:
			if _, err := eraseCall.Call(ctx, s.cfg.Peers, node.ID, eraseAsk{App: app, Build: id}); err != nil {
				errs = append(errs, fmt.Errorf("node %s: %w", node.Name, err))
			}
		}
	}
	return down, errors.Join(errs...)
}

func (s *Runner) serveErase(ctx context.Context, _ mesh.Peer, ask eraseAsk) (rpc.Nothing, error) {
	// A catalog that is being written from an earlier state would store the build again.
	s.cataloging.Lock()
	defer s.cataloging.Unlock()
	if deployed, ok := s.cfg.Cluster.State().HasContent(ask.Build); ok {
		if deployed.Config.Name != ask.App {
			return rpc.Nothing{}, nil
		}
		return rpc.Nothing{}, fault.New(fault.Conflict, "the build has been deployed again")
	}
	if _, known := s.uploaded[ask.Build]; known {
		s.uploaded[ask.Build] = false
	}
	if !ask.FromStore {
		return rpc.Nothing{}, s.cfg.Builds.Erase(ask.App, ask.Build)
	}
	if err := s.guard(ctx); err != nil {
		return rpc.Nothing{}, err
	}
	// Only its own torpor.toml tells whose a build in the first format is.
	plain, err := s.catalog.HasPlainBuild(ctx, ask.Build)
	if plain {
		info, failure := s.Build(ctx, ask.Build)
		plain, err = info.Config.Name == ask.App, failure
	}
	if err != nil {
		return rpc.Nothing{}, err
	}
	return rpc.Nothing{}, s.catalog.EraseBuild(ctx, ask.App, ask.Build, plain)
}

// SweepBuilds removes from this region's store the builds that no app names, and their contents.
func (s *Runner) SweepBuilds(ctx context.Context) error {
	if err := s.guard(ctx); err != nil {
		return err
	}
	return s.sweepBuilds(ctx)
}

func (s *Runner) sweepBuilds(ctx context.Context) error {
	deployed := func(id string) bool {
		_, ok := s.cfg.Cluster.State().HasContent(id)
		return ok
	}
	return s.catalog.SweepBuilds(ctx, deployed, time.Now().Add(-UploadGrace))
}
