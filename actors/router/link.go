package router

import (
	"context"
	"net"

	"torpor/internal/core/state"
	"torpor/internal/network/admission"
	"torpor/internal/network/mesh"
	"torpor/internal/network/upstream"
)

// link forwards requests to one enrollment of another node, and closes when that enrollment is fenced.
type link struct {
	queue *admission.Queue
}

func (r *Router) linkTo(node state.Node) *link {
	holder := node.Holder()
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.links[holder]; known != nil {
		return known
	}
	pool := upstream.NewPeerPool(func(ctx context.Context) (net.Conn, error) { return r.mesh.Dial(ctx, node.ID, mesh.Proxy) })
	l := &link{queue: r.limiter.NewQueue(nil)}
	l.queue.Open(admission.Target{Transport: pool, Peer: true})
	alive, cancel := r.cluster.While(context.Background(), func(s *state.State) bool { return s.Standing(holder) })
	context.AfterFunc(alive, func() {
		cancel()
		r.mu.Lock()
		delete(r.links, holder)
		r.mu.Unlock()
		// A node that shuts down on purpose still answers the requests that it has accepted.
		if now, _ := r.cluster.State().Member(holder); now.Fence.Reason == state.ShutDown {
			l.queue.Drain(context.Background(), r.limiter.Limits().Hold)
		}
		pool.Close()
	})
	r.links[holder] = l
	return l
}
