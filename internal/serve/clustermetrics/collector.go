// Package clustermetrics turns the replicated state into metrics of the whole cluster.
// Only the leader reports them, so that nothing is counted twice.
package clustermetrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// restPerRow is how long a count serves, for each host and app that it had to read.
const restPerRow = 500 * time.Microsecond

// Cluster is this node's view of the replicated state.
type Cluster interface {
	State() *state.State
	Leading() bool
}

// gauge has at most one label. Each of its known values has a series, even at zero.
type gauge struct {
	desc  *prometheus.Desc
	known []string
}

func plain(name, help string) gauge { return gauge{desc: prometheus.NewDesc(name, help, nil, nil)} }

func labelled(name, help, label string, known ...string) gauge {
	return gauge{desc: prometheus.NewDesc(name, help, []string{label}, nil), known: known}
}

func (g gauge) send(out chan<- prometheus.Metric, value int) {
	out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, float64(value))
}

func (g gauge) sendEach(out chan<- prometheus.Metric, values tally) {
	for _, label := range g.known {
		values[label] += 0
	}
	for label, value := range values {
		out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, value, label)
	}
}

var (
	nodes = labelled("torpor_cluster_nodes", "Nodes, by their state in the node list.", "state",
		"up", "joining", "silent", "leaving", "draining", "drained", "fencing", "fenced", "stopped")
	votersUp  = plain("torpor_cluster_voters_up", "Voters that renew their leases.")
	hosts     = plain("torpor_cluster_hosts", "Hosts in the cluster.")
	hostsDown = labelled("torpor_cluster_hosts_down", "Hosts that refuse to wake.", "reason",
		"fenced", "stopped", "no-build", "held-down", "restart-budget", noNode)
	rollouts = labelled("torpor_cluster_rollouts", "Apps, by the state of their latest rollout.", "state",
		"trying", "swapping", paused, "done", "failed", "rolling-back", "rolled-back")
	rolloutsHalted = plain("torpor_cluster_rollouts_halted", "Apps whose rollout a failure has halted, and which wait for an operator.")
	hostsFailed    = plain("torpor_cluster_hosts_build_failed", "Hosts on which their app's present rollout has failed, whether that is tolerated or not.")
	operations     = labelled("torpor_cluster_operations", "Operations in the queue.", "state", "waiting", "running", "awaiting-health")
	transitions    = labelled("torpor_cluster_transitions", "Hosts that are in the middle of a change.", "kind",
		"creating", "swapping", "restoring", "relocating", "moving", "landing", "deleting", "purging", "parking")
	duties = labelled("torpor_cluster_duties", "Clean-up that nodes and regions owe to hosts.", "kind",
		"describe", "release", "clear", "discard", "erase")
	standbys       = labelled("torpor_cluster_standbys", "Hosts that have a standby, by whether its node could take the host now.", "state", usable, unusable)
	builds         = plain("torpor_cluster_builds", "Builds that apps keep.")
	buildBytes     = plain("torpor_cluster_builds_bytes", "Size of the builds that apps keep, each unpacked and in full.")
	scheduledCalls = plain("torpor_cluster_scheduled_calls", "Calls of schedules that no app has answered yet.")
	workAge        = labelled("torpor_cluster_work_age_seconds", "For how long this leader has seen the oldest unfinished work.", "kind",
		operation, transition, duty)
)

// Collector reports the gauges.
type Collector struct {
	cluster Cluster
	members func(context.Context) (wire.NodeList, error)

	mu   sync.Mutex
	last count
}

// NewCollector returns a collector that takes the nodes' states from members.
func NewCollector(cluster Cluster, members func(context.Context) (wire.NodeList, error)) *Collector {
	return &Collector{cluster: cluster, members: members}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, g := range []gauge{nodes, votersUp, hosts, hostsDown, rollouts, rolloutsHalted, hostsFailed, operations, transitions, duties, standbys, builds, buildBytes, scheduledCalls, workAge} {
		out <- g.desc
	}
}

// Collect implements prometheus.Collector. A count reads every claim, so on a large cluster many scrapes share one.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.cluster.Leading() {
		c.last = count{}
		return
	}
	now := c.cluster.State()
	if time.Since(c.last.at) >= time.Duration(c.last.rows)*restPerRow {
		c.last = c.last.next(now, time.Now())
	}
	hosts.send(out, now.HostCount())
	scheduledCalls.send(out, c.last.scheduledCalls)
	rolloutsHalted.send(out, c.last.halted)
	hostsFailed.send(out, c.last.failedHosts)
	builds.send(out, c.last.builds)
	buildBytes.send(out, int(c.last.buildBytes))
	standbys.sendEach(out, c.last.standbys)
	hostsDown.sendEach(out, c.last.down)
	rollouts.sendEach(out, c.last.rollouts)
	operations.sendEach(out, c.last.operations)
	transitions.sendEach(out, c.last.transitions)
	duties.sendEach(out, c.last.duties)
	workAge.sendEach(out, c.last.ages)
	c.collectNodes(out, now)
}

func (c *Collector) collectNodes(out chan<- prometheus.Metric, now *state.State) {
	list, err := c.members(context.Background())
	if err != nil {
		out <- prometheus.NewInvalidMetric(nodes.desc, err)
		return
	}
	states, up := tally{}, 0
	for _, member := range list.Nodes {
		states[member.State]++
		if node, _ := now.Node(member.Name); member.Voter && now.IsUp(node) {
			up++
		}
	}
	nodes.sendEach(out, states)
	votersUp.send(out, up)
}
