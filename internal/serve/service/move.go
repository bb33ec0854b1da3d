package service

import (
	"context"
	"reflect"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
	"torpor/internal/system/ident"
)

// Move implements api.Backend.
func (s *Service) Move(ctx context.Context, name string, req wire.Move, detach bool) (wire.Host, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Host{}, err
	}
	begin := state.BeginMove{Host: state.RefOf(c), ID: ident.New(), Region: req.Region, Node: req.Node}
	if _, err := s.Cluster.Propose(ctx, begin); err != nil {
		return wire.Host{}, err
	}
	if detach {
		return s.view(ctx, c), nil
	}
	if c, err = s.awaitEnd(ctx, begin.Host, begin.ID, "move"); err != nil {
		return wire.Host{}, err
	}
	if c.GivenUp != "" && (req.Node != "" && c.Holder.Node != req.Node || req.Region != "" && c.Region != req.Region) {
		return wire.Host{}, fault.New(fault.MoveFailed, "%s was not moved, and is on node %s: %s", c.Name, c.Holder.Node, c.GivenUp)
	}
	// The target has a last step to take after its commit. Its outcome shows in the report.
	goal := lifecycle.Finish
	if s.Actors.Describe(ctx, c)[0].Running != "" {
		goal = lifecycle.Wake
	}
	_ = s.Actors.Ask(ctx, begin.Host, lifecycle.Asked{Goal: goal}, false)
	return s.view(ctx, c), nil
}

// awaitEnd returns a host's claim once the transition with the given id is over.
func (s *Service) awaitEnd(ctx context.Context, ref state.HostRef, id, what string) (*claim.Claim, error) {
	after, err := s.Cluster.Await(ctx, func(now *state.State) bool {
		c, err := now.Find(ref)
		return err != nil || c.TransitionFence().Owner != id
	})
	if err != nil {
		return nil, fault.New(fault.Timeout, "the %s of %s is not over yet, and goes on; see: torpor host show %[2]s", what, ref.Name)
	}
	return after.Find(ref)
}

// CancelMove implements api.Backend.
func (s *Service) CancelMove(ctx context.Context, name string) (wire.Host, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Host{}, err
	}
	move, moving := c.Transition.(claim.Moving)
	if !moving {
		return wire.Host{}, fault.New(fault.Conflict, "%s is not moving", c.Name)
	}
	if _, err := s.Cluster.Propose(ctx, state.AbandonMove{Host: state.RefOf(c), ID: move.ID, Why: "an operator cancelled the move"}); err != nil {
		return wire.Host{}, err
	}
	return s.view(ctx, c), nil
}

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
	if _, err := s.Cluster.Propose(ctx, state.Adopt{Host: found}); err != nil {
		return wire.Host{}, err
	}
	return s.view(ctx, found), nil
}

// orphan returns the newest life of a hostname that has a record and no claim.
func (s *Service) orphan(ctx context.Context, name string) (newest *claim.Claim, err error) {
	findings, err := s.Steward.Search(ctx, name)
	if err != nil {
		return nil, err
	}
	for _, of := range state.ByIncarnation(findings) {
		if c := state.Rebuild(of); c != nil && (newest == nil || c.CreatedAt.After(newest.CreatedAt)) {
			newest = c
		}
	}
	if newest == nil {
		return nil, fault.New(fault.NotFound, "no store has a record of %s that lacks a claim", name)
	}
	return newest, nil
}
