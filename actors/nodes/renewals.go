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

// desk gathers renewals, and commits them in one entry a tick.
type desk struct {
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
	renewCall.Serve(peers, (&desk{cluster: node}).renew)
}

func (d *desk) renew(ctx context.Context, from mesh.Peer, renewal state.Renewal) (cluster.Progress, error) {
	if !d.cluster.Leading() {
		return cluster.Progress{}, fault.New(fault.NoQuorum, "the node that was asked does not lead the cluster")
	}
	if node, _ := d.cluster.State().Node(renewal.By.Node); node.ID != from.ID {
		return cluster.Progress{}, fault.New(fault.Forbidden, "a node may renew only its own lease")
	}
	next := d.join(renewal)
	select {
	case <-next.done:
		return next.at, next.err
	case <-ctx.Done():
		return cluster.Progress{}, ctx.Err()
	}
}

func (d *desk) join(renewal state.Renewal) *tick {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open == nil {
		d.open = &tick{done: make(chan struct{})}
		time.AfterFunc(lease.Tick-time.Since(d.last), d.commit)
	}
	d.open.renewals = append(d.open.renewals, renewal)
	return d.open
}

func (d *desk) commit() {
	d.mu.Lock()
	due := d.open
	d.open, d.last = nil, time.Now()
	d.mu.Unlock()
	defer close(due.done)
	after, err := d.cluster.Propose(context.Background(), state.Renew{Tick: d.cluster.State().Meta().Ticks + 1, Renewals: due.renewals})
	if due.err = err; err == nil {
		due.at.Index = after.Meta().Index
	}
}
