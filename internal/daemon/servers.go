package daemon

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
	"torpor/internal/serve/api"
	"torpor/internal/serve/clientconn"
	"torpor/internal/serve/dashboard"
	"torpor/internal/serve/edge"
)

const (
	// lastAnswers is how long a shutdown lets answers that are on their way out finish.
	lastAnswers = 2 * time.Second
	// lastRelayed is the same for a node that may be forwarding requests to others.
	lastRelayed = 15 * time.Second
	// relayedStallFactor is how many times longer than a client another node's edge may stall.
	relayedStallFactor = 10
)

// serveAPI answers from the start, so that a node which waits for a quorum can say so.
func (n *node) serveAPI(context.Context) error {
	starting := api.Starting(func() error {
		return fault.New(fault.Unavailable, "the node is starting; if that lasts, there is no quorum of control nodes for it to catch up with")
	})
	n.api.Store(&starting)
	n.serveCalls(n.apiPort, dashboard.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*n.api.Load()).ServeHTTP(w, r) })))
	return nil
}

func (n *node) serveCalls(listener net.Listener, handler http.Handler) {
	calls, endCalls := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return calls },
		ReadHeaderTimeout: n.opts.headerTimeout, MaxHeaderBytes: int(n.opts.maxHeader), IdleTimeout: 2 * time.Minute,
		ErrorLog: edge.ConnectionLog(n.log, func() {}),
	}
	go n.serveOrFail(func() error { return server.Serve(clientconn.LimitHeaders(server, api.HeaderRefusal).On(listener)) })
	stop := func() {
		endCalls()
		shutDown(server, lastAnswers)
	}
	n.servers = append(n.servers, stop)
	n.onClose(func() error {
		stop() // for a start that fails
		return nil
	})
}

func (n *node) serveEdge(opts edge.Options, listeners ...net.Listener) {
	opts.MaxHeaderBytes, opts.HeaderTimeout, opts.Log = int(n.opts.maxHeader), n.opts.headerTimeout, n.log
	opts.Pages = n.pages()
	opts.StallTimeout = n.opts.stallTimeout
	if opts.Ingress {
		// The edge cuts a stalled client. The buffers between the nodes hide a slow client's
		// progress from this one, whose limit is only for an edge that has frozen.
		opts.StallTimeout *= relayedStallFactor
		// The edge has judged the client's header, and has added to it.
		opts.MaxHeaderBytes *= 2
	}
	server := edge.NewServer(n.tree.Hosts, opts)
	for _, listener := range listeners {
		go n.serveOrFail(func() error { return server.Serve(listener) })
	}
	n.servers = append(n.servers, func() {
		grace := lastAnswers
		if n.cluster.State().NodeCount() > 1 {
			grace = lastRelayed
		}
		shutDown(server, grace)
	})
}

type server interface {
	Shutdown(context.Context) error
	Close() error
}

func shutDown(s server, grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = s.Shutdown(ctx) // Close ends what outlasts the grace
	_ = s.Close()       // only stalled clients and upgraded connections are left
}

func (n *node) serve(ctx context.Context) error {
	// The ports stay open while the hosts drain, to say that the node is going.
	n.onClose(func() error {
		n.service.Close()
		err := n.retire()
		var stopping sync.WaitGroup
		for _, stop := range n.servers {
			stopping.Go(stop)
		}
		stopping.Wait()
		return err
	})
	if n.is(state.Worker) {
		relays := func(p mesh.Peer) bool { return p.Is(state.Edge) || p.Is(state.Worker) }
		n.serveEdge(edge.Options{Ingress: true}, n.edgeConnections.OnPeers(n.mesh.Listen(mesh.Proxy, relays)))
		if err := n.guard.Current().Await(ctx); err != nil && ctx.Err() != nil {
			return fault.New(fault.NoQuorum, "stopped while waiting for the first lease")
		}
	}
	if n.is(state.Edge) {
		n.serveClients()
	}
	opts := api.Options{Metrics: promhttp.HandlerFor(n.metrics, promhttp.HandlerOpts{}), MaxBody: n.opts.maxAPIBody, Log: n.log}
	public := api.NewHandler(n.service, opts)
	opts.Forwarded = true
	n.serveCalls(n.mesh.Listen(mesh.API, nil), api.NewHandler(n.service, opts))
	n.api.Store(&public)
	return nil
}
