// Package service answers the API's calls from the replicated state and the host actors.
package service

import (
	"context"
	"sync/atomic"
	"time"

	"torpor/actors/host"
	"torpor/actors/router"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/batch"
	"torpor/internal/machine/crypt"
	"torpor/internal/network/mesh"
	"torpor/internal/node/certs"
	"torpor/internal/node/hostdata"
	"torpor/internal/node/leaseguard"
	"torpor/internal/node/meter"
	"torpor/internal/node/recorder"
	"torpor/internal/node/storejobs"
	"torpor/internal/serve/wire"
)

// catalogTimeout is how long a call waits for the stores to hear of its change.
const catalogTimeout = 5 * time.Second

// Service implements api.Backend. Locate sends each call to a node that has the parts it needs.
type Service struct {
	Cluster *cluster.Node
	Mesh    *mesh.Mesh
	Guard   *leaseguard.Guard
	Actors  *router.Router
	Meter   *meter.Meter
	Self    wire.Node
	// StoreDown reports whether this node's calls of its store fail.
	StoreDown func() bool
	// Backoffs is for a control node.
	Backoffs certs.Failures
	// StoreJobs and Key are a control node's or a worker's.
	StoreJobs *storejobs.Runner
	Key       crypt.Key
	// Local, Data and Timelines are a worker's.
	Local     *host.Registry
	Data      *hostdata.Manager
	Timelines *recorder.Recorder

	closing     atomic.Bool
	trail       trail
	storeProbes batch.Work[struct{}]
}

// Close makes the node unready for good.
func (s *Service) Close() {
	s.closing.Store(true)
	s.awaitTrail(context.Background())
}

// Ready implements api.Backend.
func (s *Service) Ready() error {
	if s.closing.Load() {
		return fault.New(fault.Unavailable, "the node is shutting down")
	}
	return nil
}

// CanWork implements api.Backend.
func (s *Service) CanWork() error {
	lease := s.Guard.Current()
	switch {
	case lease.Ended():
		return fault.New(fault.Unavailable, "the node has been fenced, and has not enrolled again; its log says why")
	case s.Local != nil && !lease.Valid():
		return fault.New(fault.Unavailable, "the node reaches neither a leader nor its store, so its hosts are frozen")
	}
	err := s.Cluster.CanWrite()
	if err == nil && s.Data != nil {
		err = s.Data.CanSave()
	}
	if err != nil {
		return fault.New(fault.Unavailable, "%w", err)
	}
	return nil
}

// Node implements api.Backend.
func (s *Service) Node(context.Context) (wire.Node, error) {
	self := s.Self
	self.Enrollment = s.Guard.Current().Holder.Enrollment
	now := s.Cluster.State()
	for node := range now.Nodes() {
		if self.Listen == "" && now.IsUp(node) {
			self.Listen = node.Profile.Listen
		}
	}
	return self, nil
}

// catalog commits a change, and gives the stores a moment to hear of it, so that it outlives the cluster.
func (s *Service) catalog(ctx context.Context, cmd state.Command) (*state.State, error) {
	after, err := s.Cluster.Propose(ctx, cmd)
	if err == nil {
		s.awaitStores(ctx, func(now *state.State) bool { return now.Cataloged(after.Meta().Revision) })
	}
	return after, err
}

func (s *Service) awaitStores(ctx context.Context, done func(*state.State) bool) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	_, _ = s.Cluster.Await(ctx, done) // the change is committed, and the leader keeps trying
}

// awaitRecord gives a change to a host a moment to reach its record in the store.
func (s *Service) awaitRecord(ctx context.Context, ref state.HostRef) {
	s.awaitStores(ctx, func(now *state.State) bool {
		c, err := now.Find(ref)
		return err != nil || !c.Owes(claim.WriteRecord)
	})
}

// changeRecord commits a change to a host, and gives the host's record a moment to follow, so that a recovery has the change.
func (s *Service) changeRecord(ctx context.Context, c *claim.Claim, cmd state.Command) (wire.Host, error) {
	if _, err := s.Cluster.Propose(ctx, cmd); err != nil {
		return wire.Host{}, err
	}
	s.awaitRecord(ctx, state.RefOf(c))
	return s.view(ctx, c), nil
}
