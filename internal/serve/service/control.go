package service

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
	"torpor/internal/system/ident"
)

// Wake implements api.Backend. It takes an alias too, since a proxy knows only the name that its client used.
func (s *Service) Wake(ctx context.Context, name string, detach bool) (wire.Host, error) {
	c, err := s.resolve(ctx, name)
	if err != nil {
		return wire.Host{}, err
	}
	return s.reach(ctx, c.Name, lifecycle.Wake, detach)
}

// Sleep implements api.Backend.
func (s *Service) Sleep(ctx context.Context, name string, detach bool) (wire.Host, error) {
	return s.reach(ctx, name, lifecycle.Sleep, detach)
}

// Restart implements api.Backend.
func (s *Service) Restart(ctx context.Context, name string, detach bool) (wire.Host, error) {
	return s.operate(ctx, name, queue.Restart, detach)
}

// Stop implements api.Backend.
func (s *Service) Stop(ctx context.Context, name string, detach bool) (wire.Host, error) {
	return s.operate(ctx, name, queue.Stop, detach)
}

// Start implements api.Backend.
func (s *Service) Start(ctx context.Context, name string, detach bool) (wire.Host, error) {
	return s.operate(ctx, name, queue.Start, detach)
}

func (s *Service) operate(ctx context.Context, name string, action queue.Action, detach bool) (wire.Host, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Host{}, err
	}
	if bar, _ := s.Cluster.State().Bar(c); bar != "" && bar != lifecycle.Exhausted && action == queue.Restart {
		return wire.Host{}, bar.Err(c.Name)
	}
	key := ident.New()
	if err := s.enqueue(ctx, state.Enqueue{Host: state.RefOf(c), Action: action, Key: key}, key, detach); err != nil {
		return wire.Host{}, err
	}
	return s.view(ctx, c), nil
}

func (s *Service) reach(ctx context.Context, name string, goal lifecycle.Goal, detach bool) (wire.Host, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Host{}, err
	}
	// A host whose holder is lost is not running, and needs no other node for that.
	if _, lost := s.Cluster.State().Loss(c); !lost || goal != lifecycle.Sleep {
		if err := s.Actors.Ask(ctx, state.RefOf(c), lifecycle.Asked{Goal: goal}, detach); err != nil {
			return wire.Host{}, err
		}
	}
	return s.view(ctx, c), nil
}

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
	return wire.Lift{Lifted: err == nil && c.Fence.Held()}, err
}
