package daemon

import (
	"cmp"
	"context"
	"math"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/internal/machine/egress"
	"torpor/internal/serve/cli"
	"torpor/internal/serve/clientconn"
)

// maxDefaultConnections keeps the memory of connections in bounds where descriptors are plenty.
const maxDefaultConnections = 100_000

// connectionLimits share out the daemon's descriptors. What they leave is for saving, Raft and the awake hosts.
type connectionLimits struct {
	edge, edgePerHost         int
	outbound, outboundPerHost int
	api                       int
}

// within fills in the limits that are zero, and refuses those that would leave too few descriptors.
func (l connectionLimits) within(descriptors int) (connectionLimits, error) {
	// A connection to the edge costs two descriptors: the client's, and one to the app or to another node.
	l.edge = cmp.Or(l.edge, min(descriptors/3, maxDefaultConnections))
	l.edgePerHost = cmp.Or(l.edgePerHost, max(l.edge*4/5, 1))
	l.outbound = cmp.Or(l.outbound, descriptors/16)
	l.outboundPerHost = cmp.Or(l.outboundPerHost, min(max(l.outbound/2, 1), egress.DefaultPerHost))
	l.api = descriptors / 32
	shared := descriptors*4/5 - l.api
	if l.edge > shared || l.outbound > shared-2*l.edge {
		return l, cli.Usagef("twice --max-connections (%d) plus --max-outbound (%d) may be at most %d, so that saving and Raft keep some of the daemon's %d descriptors; lower them, or raise LimitNOFILE or ulimit -n",
			l.edge, l.outbound, shared, descriptors)
	}
	return l, nil
}

// shareDescriptors runs before any port is opened.
func (n *node) shareDescriptors(context.Context) error {
	// Go has raised the soft limit to the hard one.
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	limits, err := n.opts.connections.within(int(min(files.Cur, math.MaxInt32)))
	if err != nil {
		return err
	}
	n.opts.admission.Connections = limits.edgePerHost
	n.edgeConnections, n.apiConnections = clientconn.NewPool(limits.edge), clientconn.NewPool(limits.api)
	n.outbound = egress.NewBudget(limits.outbound, limits.outboundPerHost)

	with := promauto.With(n.metrics)
	gauge := func(name, help string, value func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	counter := func(name, help string, value func() uint64) {
		with.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("torpor_edge_connections", "Open connections from clients and from other nodes' edges.", n.edgeConnections.Open)
	gauge("torpor_edge_connections_unused", "Client connections with no request in progress.", n.edgeConnections.Unused)
	gauge("torpor_edge_connections_limit", "The value of --max-connections.", func() int { return limits.edge })
	counter("torpor_edge_connections_displaced_total", "Unused connections that were closed to make room for new ones.", n.edgeConnections.Displaced)
	gauge("torpor_outbound_connections", "Descriptors that the hosts' outbound connections and UDP flows use.", n.outbound.Used)
	gauge("torpor_outbound_connections_limit", "The value of --max-outbound.", func() int { return limits.outbound })
	counter("torpor_outbound_refusals_total", "Outbound connections and UDP flows refused by --max-outbound or --max-outbound-per-host.", n.outbound.Refusals)
	return nil
}
