package storejobs

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

type eraseAnswer struct{ Found bool }

var eraseCall = rpc.Declare[eraseAsk, eraseAnswer]("EraseCopies", rpc.Controls)

// Erasure is what came of erasing a build.
type Erasure struct {
	// Found says that a store or a node had a copy.
	Found bool
	// Down lists the nodes that could not be asked, which remove their copies later.
	Down []string
}

// EraseBuild removes a build that its app no longer names from every store and every node.
// It goes on after a failure, and may be repeated.
func (s *Runner) EraseBuild(ctx context.Context, app, id string) (result Erasure, err error) {
	ask := func(ctx context.Context, node state.Node, fromStore bool) error {
		answer, err := eraseCall.Call(ctx, s.cfg.Peers, node.ID, eraseAsk{App: app, Build: id, FromStore: fromStore})
		result.Found = result.Found || answer.Found
		return err
	}
	now := s.cfg.Cluster.State()
	var errs []error
	for region := range now.Regions() {
		if region.Cataloged == 0 && len(now.StoreNodes(region.Name)) == 0 {
			continue
		}
		err := s.atSweepers(ctx, region.Name, now.StoreNodes(region.Name), func(ctx context.Context, node state.Node) error { return ask(ctx, node, true) })
		if err != nil {
			errs = append(errs, fmt.Errorf("the store of region %s: %w", region.Name, err))
		}
	}
	for node := range now.Nodes() {
		switch {
		case !node.Is(state.Control) && !node.Is(state.Worker):
		case !now.IsUp(node):
			result.Down = append(result.Down, node.Name)
		default:
			if err := ask(ctx, node, false); err != nil {
				errs = append(errs, fmt.Errorf("node %s: %w", node.Name, err))
			}
		}
	}
	return result, errors.Join(errs...)
}

// atSweepers asks the first of a region's store nodes, which sweeps each hour, and then this node, which sweeps after
// a catalog that it writes. A sweep that ran beside an erasure could copy the erased files to a new pack.
func (s *Runner) atSweepers(ctx context.Context, region string, nodes []state.Node, ask func(context.Context, state.Node) error) error {
	if err := s.inTurn(ctx, region, nodes, ask); err != nil {
		return err
	}
	if i := slices.IndexFunc(nodes, s.isSelfWithStore); i > 0 {
		return ask(ctx, nodes[i])
	}
	return nil
}

func (s *Runner) serveErase(ctx context.Context, _ mesh.Peer, ask eraseAsk) (answer eraseAnswer, err error) {
	// A catalog that is being written from an earlier state would store the build again.
	s.cataloging.Lock()
	defer s.cataloging.Unlock()
	if deployed, ok := s.cfg.Cluster.State().HasContent(ask.Build); ok {
		if deployed.Config.Name != ask.App {
			return answer, nil
		}
		return answer, fault.New(fault.Conflict, "the build has been deployed again")
	}
	if _, known := s.uploaded[ask.Build]; known {
		s.uploaded[ask.Build] = false
	}
	if ask.FromStore {
		answer.Found, err = s.eraseStored(ctx, ask.App, ask.Build)
	} else {
		answer.Found, err = s.cfg.Builds.Erase(ask.App, ask.Build)
	}
	return answer, err
}

func (s *Runner) eraseStored(ctx context.Context, app, id string) (found bool, err error) {
	if err := s.guard(ctx); err != nil {
		return false, err
	}
	plain, err := s.catalog.HasPlainBuild(ctx, id)
	if err != nil {
		return false, err
	}
	// Only its own torpor.toml tells whose a build in the first format is.
	if plain {
		info, err := s.Build(ctx, id)
		if err != nil {
			return false, err
		}
		plain = info.Config.Name == app
	}
	return s.catalog.EraseBuild(ctx, app, id, plain)
}

// SweepBuilds removes from this region's store the builds that no app names, and their contents.
func (s *Runner) SweepBuilds(ctx context.Context) error {
	s.cataloging.Lock()
	defer s.cataloging.Unlock()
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
	return s.catalog.SweepBuilds(ctx, deployed, s.cfg.SureTime().Add(-UploadGrace))
}
