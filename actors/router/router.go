// Package router finds the node that holds a host, and calls the host's actor
// there. It has both ends of those calls.
//
//	admit.go, search.go  admit a client's request, here or on another node
//	link.go              the connections that forward requests to another node
//	check.go             asks that node whether hosts take requests now, so that warm ones need no search
//	holder.go            finds a host's holder, and follows the host to the next
//	goals.go             asks a host to wake, sleep, restart, swap or prove its stop
//	tasks.go             has a holder compare schemas, run a test or make a scheduled call
//	orders.go            has a node do its part in a transition or a duty
//	reports.go           asks nodes about their hosts, and wakes none
//	logs.go              merges the logs of an app's hosts on all nodes
//	logs_node.go         reads one node's part of them
//	messages.go          declares the calls between nodes
//	serve.go             answers those calls
package router

import (
	"sync"
	"time"

	"torpor/actors/host"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/machine/batch"
	"torpor/internal/network/admission"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

// retryAfter is the pause before a node that did not answer is tried again.
const retryAfter = 50 * time.Millisecond

// Router reaches a host's actor on whichever node has it. It reads the routes
// from this node's own copy of the claims.
type Router struct {
	cluster *cluster.Node
	peers   *rpc.Exchange
	mesh    *mesh.Mesh
	limiter *admission.Limiter
	// local is nil on a node that is no worker.
	local *host.Registry

	searches batch.Group[admission.Request, route]
	mu       sync.Mutex
	links    map[claim.Holder]*link
}

// New returns a node's router. Given a registry, the router also answers other nodes' calls to its hosts.
func New(node *cluster.Node, peers *rpc.Exchange, m *mesh.Mesh, limiter *admission.Limiter, local *host.Registry) *Router {
	r := &Router{cluster: node, peers: peers, mesh: m, limiter: limiter, local: local, links: map[claim.Holder]*link{}}
	if local != nil {
		r.serve()
	}
	return r
}

func (r *Router) isLocal(c *claim.Claim) bool {
	return r.local != nil && c.Holder == r.local.Holder()
}
