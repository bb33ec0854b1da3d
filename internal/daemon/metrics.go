package daemon

import (
	"context"
	"runtime"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/internal/core/state"
	"torpor/internal/serve/clustermetrics"
)

// measure adds the metrics that belong to no one part of the node.
func (n *node) measure(context.Context) error {
	constant := func(name, help string, labels prometheus.Labels, value float64) {
		promauto.With(n.metrics).NewGauge(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}).Set(value)
	}
	self := n.service.Self
	constant("torpor_build_info", "The version of Torpor that this node runs.", prometheus.Labels{"version": self.Version, "goversion": runtime.Version()}, 1)
	constant("torpor_node_info", "Who this node is.", prometheus.Labels{"node": self.Name, "region": self.Region, "roles": strings.Join(self.Roles, ",")}, 1)
	if n.is(state.Worker) {
		constant("torpor_hosts_awake_limit", "The value of --max-awake.", nil, float64(n.opts.capacity.Awake))
		constant("torpor_hosts_memory_limit_bytes", "The value of --max-memory.", nil, float64(n.opts.capacity.Memory))
		promauto.With(n.metrics).NewGaugeFunc(
			prometheus.GaugeOpts{Name: "torpor_disk_unclaimed_hosts", Help: "Hosts that the cluster does not know, whose data is set aside on this node."},
			func() float64 { return float64(n.hostData.UnclaimedAside()) })
		n.guard.RegisterMetrics(n.metrics)
	}
	if n.is(state.Control) {
		n.metrics.MustRegister(clustermetrics.NewCollector(n.cluster, n.service.Nodes))
		events := clustermetrics.NewEvents(n.metrics, n.cluster)
		n.spawn(func(ctx context.Context) { n.cluster.Watch(ctx, events.Notice) })
	}
	return nil
}
