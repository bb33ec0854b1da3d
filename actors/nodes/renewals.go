package nodes

import (
	"context"
	"sync"
	"time"

	"torpor/cluster"
	"torpor/internal/core/fault"
	"torpor/internal/core/lease"
	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

var renewCall = rpc.Declare[state.Renewal, cluster.Progress]("Renew", rpc.Members).Eager()

// renewalBatcher gathers renewals, and commits them in one entry a tick.
type renewalBatcher struct {
	cluster *cluster.Node

	mu   sync.Mutex
	open *tick
	last time.Time
}

type tick struct {
	renewals []state.Renewal
	done     chan struct{}
	at       cluster.Progress
	err      error
}

// ServeRenewals answers the members' renewals whenever this node leads.
func ServeRenewals(node *cluster.Node, peers *rpc.Exchange) {
	renewCall.Serve(peers, (&renewalBatcher{cluster: node}).renew)
}

func (b *renewalBatcher) renew(ctx context.Context, from mesh.Peer, renewal state.Renewal) (cluster.Progress, error) {
	if !b.cluster.Leading() {
		return cluster.Progress{}, cluster.ErrNotLeading
	}
	if node, _ := b.cluster.State().Node(renewal.By.Node); node.ID != from.ID {
		return cluster.Progress{}, fault.New(fault.Forbidden, "a node may renew only its own lease")
	}
	next := b.join(renewal)
	select {
	case <-next.done:
		return next.at, next.err
	case <-ctx.Done():
		return cluster.Progress{}, ctx.Err()
	}
}

func (b *renewalBatcher) join(renewal state.Renewal) *tick {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil {
		b.open = &tick{done: make(chan struct{})}
		time.AfterFunc(lease.Tick-time.Since(b.last), b.commit)
	}
	b.open.renewals = append(b.open.renewals, renewal)
	return b.open
}

func (b *renewalBatcher) commit() {
	b.mu.Lock()
	due := b.open
	b.open, b.last = nil, time.Now()
	b.mu.Unlock()
	defer close(due.done)
	after, err := b.cluster.Propose(context.Background(), state.Renew{Tick: b.cluster.State().Meta().Ticks + 1, Renewals: due.renewals})
	due.err = err
	if err == nil {
		due.at.Index = after.Meta().Index
	}
}
