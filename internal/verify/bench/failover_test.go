//go:build bench

package bench

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

const (
	failoverTarget = 6 * time.Second
	// The leader fences only for a worker that it has seen renew through a whole lease.
	workerWarmUp = 4 * time.Second
)

// timeFailover kills the holder. A new worker replaces it, since a leader waits longer for a node that it has fenced before.
func (s *subject) timeFailover() time.Duration {
	flushDisks()
	// The failure falls anywhere between two renewals.
	time.Sleep(max(workerWarmUp-time.Since(s.secondSince), 0) + rand.N(time.Second))
	s.edge.Post(travelling, "/rows", "").Is(s.t, http.StatusOK)
	s.notePeaks()
	before := s.store.received.Load()
	took, written := timeOutage(s.t, s.edge, s.holder.Kill, func() { s.sent = max(s.sent, s.store.received.Load()-before) })
	s.rows += 1 + written
	rig.Equal(s.t, "rows", countRows(s.t, s.edge), s.rows)
	rig.Equal(s.t, "the holder", s.edge.Host(travelling).Node, s.second.Name)
	s.holder = s.second
	s.addSecond()
	return took
}

// timeOutage calls fail, and then sends writes until one is answered. It calls answered at that moment.
func timeOutage(t *testing.T, edge *rig.Node, fail, answered func()) (took time.Duration, written int) {
	const sendEvery = 100 * time.Millisecond
	var over atomic.Bool
	var sent []func() rig.Reply
	began := time.Now()
	fail()
	for !over.Load() && time.Since(began) < rig.Timeout {
		sent = append(sent, rig.Background(func() rig.Reply {
			reply := edge.Post(travelling, "/rows", "")
			if over.CompareAndSwap(false, true) {
				took = time.Since(began)
				answered()
			}
			return reply
		}))
		time.Sleep(sendEvery)
	}
	for _, reply := range sent {
		reply().Is(t, http.StatusOK)
	}
	return took, len(sent)
}

func TestFailoverFromAStoppedOrLeadingHolder(t *testing.T) {
	const rounds, leaderTarget = 3, 8 * time.Second
	miss := misses(t)
	var sides []*side
	targets := map[*side]time.Duration{}
	for _, failure := range []struct {
		name         string
		stops, leads bool
		target       time.Duration
	}{
		{"SIGSTOP", true, false, failoverTarget},
		{"kill -9, the leader too", false, true, leaderTarget},
		{"SIGSTOP, the leader too", true, true, leaderTarget},
	} {
		s := &side{name: failure.name, measure: func() (took time.Duration) {
			if !t.Run(failure.name, func(t *testing.T) { took = timeFailoverOfThree(t, failure.stops, failure.leads) }) {
				t.FailNow()
			}
			return took
		}}
		sides, targets[s] = append(sides, s), failure.target
	}
	takeTurns(0, scaled(t, rounds), sides...)

	report("From the holder's failure to the next acknowledged write, 1 MB", sides...)
	for _, s := range sides {
		slowest := slices.Max(s.times)
		if slowest > targets[s] {
			miss("a failover after %s took %s; the target is %s", s.name, slowest, targets[s])
		}
	}
}

// timeFailoverOfThree makes a cluster of three nodes with every role, which survives the loss of its leader.
func timeFailoverOfThree(t *testing.T, stops, leads bool) time.Duration {
	const roles = "control,worker,edge"
	c := rig.Found(t, rig.Options{Binary: rig.Production(t)}, "n1", roles)
	first := c.Nodes[0]
	first.Run("deploy", first.Folder(workApp(t, "work")))
	createWith(first, travelling, largeDatabase(t, megabyte))
	c.Join("n2", roles)
	c.Join("n3", roles)
	leader := c.Leader(first)
	holder := leader
	if !leads {
		holder = other(c, leader)
	}
	edge := other(c, leader, holder)
	edge.Run("host", "move", travelling, "--node", holder.Name)
	time.Sleep(workerWarmUp + rand.N(time.Second))
	edge.Post(travelling, "/rows", "").Is(t, http.StatusOK)
	rows := countRows(t, edge)

	fail := holder.Kill
	if stops {
		fail = func() { holder.Pause() }
		defer holder.Kill()
	}
	took, written := timeOutage(t, edge, fail, func() {})
	rig.Equal(t, "rows", countRows(t, edge), rows+written)
	return took
}

func other(c *rig.Cluster, than ...*rig.Node) *rig.Node {
	return c.Nodes[slices.IndexFunc(c.Nodes, func(n *rig.Node) bool { return !slices.Contains(than, n) })]
}
