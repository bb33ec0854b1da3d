package service

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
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
	c, err = s.awaitEnd(ctx, begin.Host, begin.ID, "move")
	if err != nil {
		return wire.Host{}, err
	}
	wrongNode := req.Node != "" && c.Holder.Node != req.Node
	wrongRegion := req.Region != "" && c.Region != req.Region
	if c.GivenUp != "" && (wrongNode || wrongRegion) {
		return wire.Host{}, fault.New(fault.MoveFailed, "%s was not moved, and is on node %s: %s", c.Name, c.Holder.Node, c.GivenUp)
	}
	// The target has a last step to take after its commit. Its outcome shows in the report.
	goal := lifecycle.Finish
	if !s.Actors.Describe(ctx, c)[0].Running.IsZero() {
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
		return nil, fault.New(fault.Timeout, "the %s of %s is not over yet, and continues; see: torpor host show %[2]s", what, ref.Name)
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
