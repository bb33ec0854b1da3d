//go:build upgrade

// Package upgrade runs the released binary and today's in one cluster.
package upgrade

import (
	"testing"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const everyRole = "control,worker,edge"

// ledger is the program in internal/verify/ledgerapp, with more lines of torpor.toml. It never falls asleep by itself.
func ledger(t *testing.T, config ...string) rig.App {
	t.Helper()
	return rig.App{Program: rig.Program(t, "./internal/verify/ledgerapp"), Config: append([]string{`idle = "1h"`}, config...)}
}

// noneHasStopped ends the test if a daemon has exited.
func noneHasStopped(t *testing.T, c *rig.Cluster) {
	t.Helper()
	for _, n := range c.Nodes {
		rig.Equal(t, n.Name+" runs", n.Daemon().Running(), true)
	}
}

// upgrade restarts a node with a newer binary, and waits as the runbook says: until the node is up with another version.
func upgrade(t *testing.T, c *rig.Cluster, n *rig.Node, binary string) {
	t.Helper()
	rig.Equal(t, "the version of "+n.Name+" before its upgrade", n.Member(n.Name).Version, rig.OldVersion)
	n.RestartWith(binary)
	for _, observer := range c.Nodes {
		rig.Await(t, observer.Name+" to see "+n.Name+" upgraded", func() bool {
			member := observer.Member(n.Name)
			return member.State == "up" && member.Version != rig.OldVersion
		})
	}
}

// elect restarts leaders, each of which hands over as it stops, until one that is wanted leads.
func elect(t *testing.T, c *rig.Cluster, wanted func(*rig.Node) bool) {
	t.Helper()
	for range 10 {
		leader := c.Leader(c.Up())
		if wanted(leader) {
			return
		}
		leader.Shutdown()
		leader.Restart()
	}
	t.Fatal("no wanted node became the leader")
}
