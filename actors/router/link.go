package router

import (
	"context"
	"net"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/network/admission"
	"torpor/internal/network/mesh"
	"torpor/internal/network/upstream"
)

// link forwards requests to one enrollment of another node, and closes when that enrollment is fenced.
type link struct {
	queue  *admission.Queue
	checks *checker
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
	l.checks = &checker{
		dial:       func(ctx context.Context) (net.Conn, error) { return r.mesh.Dial(ctx, node.ID, mesh.Ready) },
		enrollment: holder.Enrollment, timeout: min(checkTimeout, r.limiter.Limits().Hold/2),
	}
	l.queue.Open(admission.Target{Transport: pool, Peer: true})
	alive, cancel := r.cluster.While(context.Background(), func(s *state.State) bool { return s.Standing(holder) })
	context.AfterFunc(alive, func() {
		cancel()
		r.mu.Lock()
		delete(r.links, holder)
		r.mu.Unlock()
		l.checks.close()
		// A node that shuts down on purpose still answers the requests that it has accepted.
		if now, _ := r.cluster.State().Member(holder); now.Fence.Reason == state.ShutDown {
			l.queue.Drain(context.Background(), r.limiter.Limits().Hold)
		}
		pool.Close()
	})
	r.links[holder] = l
	return l
}

// linkIfOpen returns the link to another node that has said, after this call began, that the host takes requests now.
// In every other case it returns nil, and a search decides.
func (r *Router) linkIfOpen(s *state.State, c *claim.Claim) *link {
	node, _ := s.Node(c.Holder.Node)
	if r.isLocal(c) || node.Leaving || !s.Standing(c.Holder) {
		return nil
	}
	if denial, _ := s.Denial(c); denial != "" {
		return nil
	}
	over := r.linkTo(node)
	if !over.checks.isOpen(c.Name) {
		return nil
	}
	return over
}

// isOpen answers another node's check, which was meant for the given enrollment of this node.
func (r *Router) isOpen(enrollment uint64, name string) bool {
	s := r.cluster.State()
	c, known := s.Resolve(name)
	return known && r.isLocal(c) && c.Holder.Enrollment == enrollment && r.local.IsOpen(s, c)
}
