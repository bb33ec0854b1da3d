package cluster

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commits, logWrites, snapshots               prometheus.Observer
	leaderChanges, unconfirmed, failedSnapshots prometheus.Counter
	snapshotSize                                prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	timer := func(name, help string) prometheus.Observer {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.0005, 2, 16)})
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		commits:         timer("torpor_raft_commit_duration_seconds", "Time that this node, as the leader, took to commit and apply a command."),
		logWrites:       timer("torpor_raft_log_write_duration_seconds", "Time that a write to this node's Raft log took, with its sync."),
		snapshots:       timer("torpor_raft_snapshot_duration_seconds", "Time that a snapshot took to write."),
		leaderChanges:   counter("torpor_raft_leader_changes_total", "Times that this node has learned of a leader."),
		unconfirmed:     counter("torpor_raft_proposal_failures_total", "This node's commands that no quorum confirmed."),
		failedSnapshots: counter("torpor_raft_snapshot_failures_total", "Snapshots that could not be written."),
		snapshotSize:    with.NewGauge(prometheus.GaugeOpts{Name: "torpor_raft_snapshot_size_bytes", Help: "Size of the last snapshot that this process wrote."}),
	}
}

// registerGauges adds the metrics that are read from Raft, so Raft must have started.
func (n *Node) registerGauges(registry prometheus.Registerer) {
	gauge := func(name, help string, value func() float64) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	flag := func(name, help string, set func() bool) {
		gauge(name, help, func() float64 {
			if set() {
				return 1
			}
			return 0
		})
	}
	flag("torpor_raft_is_leader", "1 if this node leads the cluster.", n.Leading)
	flag("torpor_raft_has_leader", "1 if this node knows of a leader.", func() bool { return n.Leader() != "" })
	gauge("torpor_raft_term", "The current Raft term.", func() float64 { return float64(n.raft.CurrentTerm()) })
	gauge("torpor_raft_applied_index", "The log position of the last command applied.", func() float64 { return float64(n.Index()) })
	gauge("torpor_raft_members", "Nodes that Raft feeds, this one included.", func() float64 { return float64(len(n.servers())) })
	gauge("torpor_raft_voters", "Members that vote.", func() float64 { return float64(len(n.Voters())) })
	opened := time.Now()
	gauge("torpor_raft_last_contact_seconds", "Time since this node heard from a leader, or was one.", func() float64 {
		if n.Leader() == n.id {
			return 0
		}
		return min(time.Since(n.raft.LastContact()), time.Since(opened)).Seconds()
	})
}
