// Package service answers the API's calls from the replicated state and the host actors.
package service

import (
	"context"
	"sync/atomic"

	"torpor/actors/host"
	"torpor/cluster"
	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
	"torpor/internal/system/build"
	"torpor/internal/system/custody"
	"torpor/internal/system/ident"
)

// Service implements api.Backend.
type Service struct {
	Cluster *cluster.Node
	Actors  *host.Directory
	Keeper  *custody.Keeper
	Builds  *build.Shelf
	Self    wire.Node
	// MemoryLimit is true if this node can enforce [limits] memory.
	MemoryLimit bool

	closing atomic.Bool
}

// Close makes the node unready for good.
func (s *Service) Close() { s.closing.Store(true) }

// Ready implements api.Backend.
func (s *Service) Ready() error {
	if s.closing.Load() {
		return fault.New(fault.Unavailable, "the node is shutting down")
	}
	return nil
}

// Authenticate implements api.Backend.
func (s *Service) Authenticate(token string) error {
	if _, ok := s.Cluster.State().Token(ident.HashToken(token)); !ok {
		return fault.New(fault.Unauthorized, "the token is not one of this cluster's; set TORPOR_TOKEN to the contents of admin.token in the node's data folder")
	}
	return nil
}

// Node implements api.Backend.
func (s *Service) Node(context.Context) (wire.Node, error) { return s.Self, nil }
