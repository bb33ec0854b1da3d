package service

import (
	"context"

	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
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

// Hibernate implements api.Backend.
func (s *Service) Hibernate(ctx context.Context, name string, detach bool) (wire.Host, error) {
	return s.reach(ctx, name, lifecycle.Hibernation, detach)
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
	if denial, _ := s.Cluster.State().Denial(c); denial != "" && denial != lifecycle.Exhausted && action == queue.Restart {
		return wire.Host{}, denial.Err(c.Name)
	}
	if err := s.enqueue(ctx, state.Enqueue{Host: state.RefOf(c), Action: action}, detach); err != nil {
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
	if _, lost := s.Cluster.State().Loss(c); !lost || goal == lifecycle.Wake {
		if err := s.Actors.Ask(ctx, state.RefOf(c), lifecycle.Asked{Goal: goal}, detach); err != nil {
			return wire.Host{}, err
		}
	}
	return s.view(ctx, c), nil
}
