//go:build full

package monitoring

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

// Every name of a host or an app has this word in it, so that it would show in a label.
const (
	tenant  = "tenant"
	app     = "tenant-app"
	first   = "first.tenant.test"
	second  = "second.tenant.test"
	dozing  = "dozing.tenant.test"
	failing = "failing.tenant.test"
)

func TestPrometheusWatchesALiveCluster(t *testing.T) {
	c := rig.Found(t, rig.Options{Flags: []string{"--snapshot-every", "16"}}, "n1", "control,worker,edge")
	n := c.Nodes[0]
	c.Join("n2", "control,worker,edge")
	c.Join("n3", "control,worker")
	authority := rig.NewAuthority(t)
	cert, key := authority.Issue(48*time.Hour, first).Write(t, rig.Dir(t), "first")
	edge := c.Join("e1", "edge", "--listen-tls", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key, "--access-log", filepath.Join(rig.Dir(t), "access.log"))
	p := startPrometheus(t, c.Nodes)
	// A rise is seen only in a series that was there before.
	p.await("torpor_cluster_voters_up == 3", "count(torpor_node_fences_total == 0) == 12", "torpor_raft_members == 4", "sum(torpor_lease_held) == 3")

	wakeInEveryWay(t, n, p)
	rig.Visit(rig.Browser(edge.SecureEdge(), authority.Roots), "https://"+second) // the edge has no certificate for it
	p.await("torpor_edge_handshake_failures_total == 1", `ALERTS{alertname="TorporCertificateExpiring"}`)
	rollOut(t, n, p)
	takeHostsDown(t, n, p)
	keepCrashing(n, p)
	hibernateWithAStandby(t, n, p)
	for _, n := range c.Nodes {
		promtool(t, n.Call(http.MethodGet, "/metrics", "").Is(t, http.StatusOK).Body, "check", "metrics")
	}
	loseANode(t, c, p)
	loseTheQuorum(t, c, p)

	checkDashboard(t, p)
	checkAlerts(t, n, p)
	checkManual(t, p)
	checkLabels(t, p)
}

func wakeInEveryWay(t *testing.T, n *rig.Node, p prometheus) {
	n.Deploy(rig.App{Name: app}, first, second)
	n.Post(second, "/rows", "one").Is(t, http.StatusOK)
	p.await(`sum(torpor_wake_duration_seconds_count{source="new"}) == 2`, `sum(torpor_hosts_active{state="awake"}) == 2`, `sum(torpor_actors{kind="host"}) == 2`)

	n.Run("host", "sleep", second)
	n.Info(second)
	p.await(`sum(torpor_wake_duration_seconds_count{source="local"}) == 1`)
	n.Run("host", "evict", second)
	n.Post(second, "/rows", "two").Is(t, http.StatusOK)
	p.await(`sum(torpor_wake_duration_seconds_count{source="store"}) == 1`, "sum(torpor_gate_wait_duration_seconds_count) >= 2")

	n.Deploy(rig.App{Name: "tenant-dozer", Config: []string{`freeze = "100ms"`}}, dozing)
	p.await(`sum(torpor_hosts_active{state="frozen"}) == 1`)
	n.Info(dozing)
	p.await(`sum(torpor_wake_duration_seconds_count{source="thaw"}) >= 1`)
	n.Run("host", "sleep", dozing)
	p.await("sum(torpor_hosts_active) == 2", "sum(torpor_disk_sleeping_bytes) > 0", "torpor_cluster_hosts == 3")
}

func rollOut(t *testing.T, n *rig.Node, p prometheus) {
	n.Run("deploy", n.Folder(rig.App{Name: app, Args: []string{"-version=2"}}))
	p.await(`sum(torpor_rollouts_total{result="done"}) == 3`, `torpor_cluster_rollouts{state="done"} == 2`)

	// The canary settles for an hour, so the scrapes see the rollout under way.
	n.Run("deploy", "--detach", n.Folder(rig.App{Name: "tenant-dozer", Config: []string{"[rollout]", `settle = "1h"`}}))
	p.await(`torpor_cluster_rollouts{state="trying"} == 1`, `torpor_cluster_operations{state="awaiting-health"} == 1`, `torpor_cluster_work_age_seconds{kind="operation"} > 0`)
	n.Post(dozing, "/crash", "")
	p.await(`sum(torpor_rollouts_total{result="failed"}) == 1`, `torpor_cluster_rollouts{state="failed"} == 1`, "sum(torpor_cluster_operations) == 0")
}

func takeHostsDown(t *testing.T, n *rig.Node, p prometheus) {
	n.Run("host", "fence", first, "--generation", "1")
	n.Get(first, "/").Refused(t, "fenced")
	p.await(`torpor_cluster_hosts_down{reason="fenced"} == 1`, `sum(torpor_edge_refusals_total{reason="fenced"}) == 1`)
	n.Run("host", "unfence", first, "--generation", "1")
	p.await("sum(torpor_cluster_hosts_down) == 0")

	n.Run("host", "create", failing, "--app", app, "--node", n.Name)
	n.Info(failing)
	n.Run("host", "sleep", failing)
	mend := n.SetSwitch(failing, "fail-start")
	n.Get(failing, "/").Refused(t, "wake-failed")
	rig.Await(t, "the failed host to have no actor", func() bool { return n.Metric(`torpor_actors{kind="host"}`) == n.Metric("torpor_hosts_active") })
	rig.Equal(t, "failed hosts", n.Metric("torpor_hosts_failed"), 1)
	p.await("sum(torpor_hosts_failed) == 1", `sum(torpor_host_failures_total{reason="exited"}) == 2`)
	mend()
	n.Run("host", "wake", failing)
	p.await("sum(torpor_hosts_failed) == 0")
}

func keepCrashing(n *rig.Node, p prometheus) {
	n.Crash(failing)
	n.Crash(failing)
	p.await(`sum(torpor_hosts_troubled{problem="crashing"}) == 1`)
}

func hibernateWithAStandby(t *testing.T, n *rig.Node, p prometheus) {
	const guarded = "guarded.tenant.test"
	n.Deploy(rig.App{Name: "tenant-guarded", Config: []string{"[data]", "standby = true"}}, guarded)
	n.Post(guarded, "/rows", "one").Is(t, http.StatusOK)
	p.await(`torpor_cluster_standbys{state="usable"} == 1`, "sum(torpor_standby_copies) == 1", `sum(torpor_standby_updates_total{result="ok"}) > 0`)
	n.Run("host", "hibernate", guarded)
	p.await(`sum(torpor_hosts_active{state="hibernated"}) == 1`)
	p.await("torpor_cluster_builds == 5", "torpor_cluster_builds_bytes > 5e6", `sum(torpor_build_fetches_total{result="ok"}) > 0`)

	// A report has every node collect what it has counted.
	n.Run("usage")
	p.await("sum(torpor_usage_requests_total) >= 3", `sum(torpor_usage_bytes_total{direction="in"}) >= 9`, `sum(torpor_usage_bytes_total{direction="out"}) > 0`,
		"sum(torpor_usage_awake_seconds_total) > 0", "sum(torpor_usage_cpu_seconds_total) > 0", "sum(torpor_usage_memory_byte_seconds_total) > 0")
	n.Run("host", "sleep", guarded)
}

func loseANode(t *testing.T, c *rig.Cluster, p prometheus) {
	n, lost := c.Nodes[0], c.Node("n3")
	if n.Host(second).Node != lost.Name {
		n.Run("host", "move", second, "--node", lost.Name)
	}
	lost.Kill()
	n.Post(second, "/rows", "three").Is(t, http.StatusOK)
	p.await("sum(1 - up) == 1", `torpor_cluster_nodes{state="fenced"} == 1`, "torpor_cluster_voters_up == 2", "sum(torpor_raft_is_leader) == 1",
		"torpor_raft_snapshot_size_bytes > 0", `ALERTS{alertname="TorporQuorumAtRisk", alertstate="pending"}`,
		`ALERTS{alertname="TorporNodeFenced", alertstate="firing", reason="silent"}`)
}

func loseTheQuorum(t *testing.T, c *rig.Cluster, p prometheus) {
	c.Node("n2").Kill()
	p.await("max(torpor_raft_has_leader) == 0", "absent(torpor_cluster_hosts)", "min(torpor_raft_last_contact_seconds) > 1", `ALERTS{alertname="TorporNoQuorum"}`)
	c.Nodes[0].Refuses("no-quorum", "host", "create", "late.tenant.test", "--app", app)
	p.await("sum(torpor_raft_proposal_failures_total) > 0")
}
