//go:build upgrade

package upgrade

import (
	"slices"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestNodesAreUpgradedOneAtATimeUnderWritesAndLoseNothing(t *testing.T) {
	today := rig.Production(t)
	app := ledger(t)
	// With frequent snapshots, each upgraded node starts from one that the release wrote.
	flags := []string{"--snapshot-every", "16"}
	c := rig.Found(t, rig.Options{Binary: rig.OldRelease(t), Flags: flags}, "n1", everyRole)
	n1, n2, n3 := c.Nodes[0], c.Join("n2", everyRole, flags...), c.Join("n3", everyRole, flags...)
	n1.Run("deploy", n1.Folder(app))

	var awake, resting, fenced []*host
	for _, n := range c.Nodes {
		awake = append(awake, createHost(t, "awake", n))
		resting = append(resting, createHostIn(t, "asleep", n, "sleep"), createHostIn(t, "stored", n, "evict"))
		h := createHost(t, "fenced", n)
		n.Run("host", "fence", h.name, "--generation", "7")
		fenced = append(fenced, h)
	}

	stopWriting := keepWriting(t, c, awake)
	awaitWrites(t, "before the upgrade", awake...)
	for _, n := range c.Nodes {
		upgrade(t, c, n, today)
		awaitWrites(t, "after the upgrade of "+n.Name, awake...)
		fencesStand(t, c, fenced)
		noneHasStopped(t, c)
		if n == n1 {
			logs := n1.Try("logs", "--app", n1.Host(awake[0].name).App).Exits(t, 1)
			rig.Contains(t, logs.Stdout, "the node n2 is too old", "the node n3 is too old")
		}
	}
	for _, h := range awake {
		awaitWrites(t, "to "+h.name+" once every node is upgraded", h)
	}

	moved, target := awake[0], n2
	if n1.Host(moved.name).Node == target.Name {
		target = n3
	}
	n1.Run("host", "move", moved.name, "--node", target.Name)
	rig.Equal(t, "the node of the moved host", n1.Host(moved.name).Node, target.Name)
	awaitWrites(t, "after the move", moved)

	// These hosts first wake on the build that the release stored.
	for _, h := range resting {
		h.hasItsData(n3)
	}
	oldBuild := n1.Host(moved.name).Build
	app.Env = []string{`EDITION = "2"`}
	n2.Run("deploy", n2.Folder(app))
	for _, h := range awake {
		n1.AwaitHost(h.name, "on the new build", func(report wire.Host) bool { return report.Build != oldBuild })
		awaitWrites(t, "to "+h.name+" after the deploy", h)
	}
	stopWriting()

	fencesStand(t, c, fenced)
	for _, h := range fenced {
		n1.Run("host", "unfence", h.name, "--generation", "7")
	}
	for _, h := range slices.Concat(awake, resting, fenced) {
		h.hasItsData(n1)
		// Without a local copy, the host has only what the two versions put in the store.
		n1.Run("host", "evict", h.name)
		h.hasItsData(n2)
	}
	noneHasStopped(t, c)
	t.Logf("%d writes to the awake hosts were acknowledged", countWrites(awake...))
}

// createHostIn is createHost for a host that a "torpor host" command then puts in a state.
func createHostIn(t *testing.T, state string, n *rig.Node, verb string) *host {
	t.Helper()
	h := createHost(t, state, n)
	n.Run("host", verb, h.name)
	n.AwaitState(h.name, state)
	return h
}

// fencesStand checks that every node knows each host's fence, and that nothing wakes the host.
func fencesStand(t *testing.T, c *rig.Cluster, hosts []*host) {
	t.Helper()
	for _, h := range hosts {
		for _, n := range c.Nodes {
			fence := n.Host(h.name).Fence
			if fence == nil || fence.Generation != 7 {
				t.Fatalf("%s reports the fence of %s as %+v", n.Name, h.name, fence)
			}
			h.write(n.Edge).Refused(t, "fenced")
		}
		rig.Equal(t, "the processes of "+h.name, len(c.Nodes[0].Processes(h.name)), 0)
	}
}
