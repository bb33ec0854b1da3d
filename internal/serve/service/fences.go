package service

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// Fence implements api.Backend.
func (s *Service) Fence(ctx context.Context, name string, req wire.FenceRequest, detach bool) (wire.Evidence, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Evidence{}, err
	}
	if len(req.Owner) > maxLabel {
		return wire.Evidence{}, fault.New(fault.Invalid, "a fence's owner may have at most %d bytes", maxLabel)
	}
	fence := claim.Fence{Generation: req.Generation, Owner: req.Owner}
	_, err = s.Cluster.Propose(ctx, state.RaiseFence{Host: state.RefOf(c), Fence: fence, Exclusive: req.Exclusive})
	if fault.CodeOf(err) == fault.NoQuorum {
		err = fault.New(fault.FenceNotInstalled, "the state of the fence on %s is unknown: %w", c.Name, err)
	}
	view := wire.Evidence{Host: c.Name, Incarnation: c.Incarnation, Generation: fence.Generation, Owner: fence.Owner, Node: c.Holder.Node}
	if err != nil || detach {
		return view, err
	}
	stop, proof, err := s.Actors.Prove(ctx, state.RefOf(c), fence)
	if err != nil && fault.CodeOf(err) != fault.StopUnproven {
		err = fault.New(fault.StopUnproven, "%s is fenced, but there is no evidence: %w", c.Name, err)
	}
	view.Node, view.Proof = stop.By.Node, string(proof)
	return view, err
}

// Unfence implements api.Backend.
func (s *Service) Unfence(ctx context.Context, name string, fence wire.Fence) (wire.Lift, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Lift{}, err
	}
	_, err = s.Cluster.Propose(ctx, state.LiftFence{Host: state.RefOf(c), Fence: claim.Fence(fence)})
	return wire.Lift{Lifted: err == nil && c.Fence.Raised()}, err
}
