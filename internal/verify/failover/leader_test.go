package failover

import (
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestLosingTheLeaderRestartsNoHealthyHost(t *testing.T) {
	t.Parallel()
	for name, strike := range map[string]func(*rig.Network, *rig.Node) (mend func()){
		"killed": func(_ *rig.Network, leader *rig.Node) func() {
			leader.Kill()
			return leader.Restart
		},
		"isolated":         (*rig.Network).Isolate,
		"stalled":          func(_ *rig.Network, leader *rig.Node) func() { return leader.Pause() },
		"with a hung disk": func(_ *rig.Network, leader *rig.Node) func() { return leader.Failpoint("raft-disk", "node") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			network := rig.NewNetwork(t)
			w := foundWith(t, rig.Options{}, front, network.Flags)
			// Each is a worker that could take the other's host, so a fence would be thought to help.
			workers := []*rig.Node{w.join("n2", everything), w.join("n3", everything)}
			leader := w.Leader(w.via)
			rig.Equal(t, "the leader", leader.Name, "n1")
			w.via = workers[0]
			ada, bob := w.create("ada", workers[0]), w.create("bob", workers[1])
			isSteady, l := w.steady(workers, ada, bob), bob.load(w.via)

			mend := strike(network, leader)
			rig.Await(t, "another leader", func() bool {
				return slices.ContainsFunc(workers, func(n *rig.Node) bool { return n.Metric("torpor_raft_is_leader") == 1 })
			})
			w.create("cyd", workers[0])
			endure(pastTheLeases)
			mend()
			w.awaitState(leader, "up")
			l.stopUnharmed()
			isSteady()
			bob.try(leader).Is(t, http.StatusOK)
		})
	}
}

func TestPausingEveryNodeFencesNobody(t *testing.T) {
	t.Parallel()
	pause := pastTheLeases
	if os.Getenv("TORPOR_LONG") == "1" {
		pause = 30 * time.Second
	}
	w := found(t, everything)
	sites := []*site{w.create("ada", w.via), w.create("bob", w.join("n2", everything)), w.create("cyd", w.join("n3", everything)), w.create("dee", w.join("n4", worker))}
	isSteady := w.steady(w.Nodes, sites...)

	var resumes []func()
	for _, n := range w.Nodes {
		resumes = append(resumes, n.Pause())
	}
	endure(pause)
	for _, resume := range resumes {
		resume()
	}
	isSteady()
	endure(pastTheLeases)
	isSteady()
}

func TestAWallClockThatJumpsAnHourEitherWayChangesNothing(t *testing.T) {
	t.Parallel()
	w := found(t, everything)
	n2, n3 := w.join("n2", everything), w.join("n3", everything)
	ada, bob, mover := w.create("ada", w.via), w.create("bob", n2), w.create("mover", n3)
	isSteady := w.steady([]*rig.Node{w.via, n2}, ada, bob)

	for _, jump := range [][2]string{{"clock-ahead", "clock-behind"}, {"clock-behind", "clock-ahead"}} {
		leader, follower := w.via.Failpoint(jump[0], "node"), n2.Failpoint(jump[1], "node")
		// A restart makes new connections, whose certificates are judged by the wrong clocks.
		n3.Shutdown()
		n3.Restart()
		for _, to := range []*rig.Node{n2, w.via, n3} {
			mover.do("move", "--node", to.Name)
			mover.isWhole()
		}
		endure(pastTheLeases)
		isSteady()
		leader()
		follower()
	}
}
