package service

import (
	"context"
	"net"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
	"torpor/internal/serve/api"
)

// holderTimeout is how long a call waits for its host to have a holder. It covers a failover.
const holderTimeout = 15 * time.Second

// Locate implements api.Backend.
func (s *Service) Locate(ctx context.Context, place api.Place) (*api.Peer, error) {
	node, err := s.locate(ctx, place)
	if err != nil || node.Name == "" || node.Name == s.Self.Name {
		return nil, err
	}
	gone, cancel := s.Cluster.While(ctx, func(now *state.State) bool {
		current, _ := now.Node(node.Name)
		if place.Control {
			return now.IsUp(current)
		}
		return now.Standing(node.Holder())
	})
	context.AfterFunc(gone, cancel)
	dial := func(ctx context.Context) (net.Conn, error) { return s.Mesh.Dial(ctx, node.ID, mesh.API) }
	return &api.Peer{Name: node.Name, Dial: dial, Gone: gone}, nil
}

func (s *Service) holder(ctx context.Context, c *claim.Claim) (state.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, holderTimeout)
	defer cancel()
	return s.Actors.Holder(ctx, state.RefOf(c))
}

// locate returns the zero node if this one will do.
func (s *Service) locate(ctx context.Context, place api.Place) (node state.Node, err error) {
	switch {
	case place.Stored:
		return s.locateStored(ctx, place.Host, place.Incarnation)
	case place.Host != "":
		c, err := s.resolve(ctx, place.Host)
		if err != nil {
			return node, err
		}
		return s.holder(ctx, c)
	case place.Worker:
		return s.Cluster.State().Choose(place.Region, place.Node)
	case place.Control && !slices.Contains(s.Self.Roles, state.Control):
		err = s.Cluster.OnLeader(ctx, func(_ context.Context, leader string) error {
			var known bool
			node, known = s.Cluster.State().NodeByID(leader)
			if !known {
				return fault.New(fault.NoQuorum, "the leader is no member")
			}
			return nil
		})
	}
	return node, err
}
