//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

const travelling = "work.localhost"

// trio is three nodes with every role, and one host with so many megabytes.
func trio(t *testing.T, size int) *rig.Cluster {
	const roles = "control,worker,edge"
	c := rig.Found(t, rig.Options{Binary: rig.Production(t)}, "n1", roles)
	c.Nodes[0].Deploy(workApp(t, "work"), travelling)
	for range size {
		c.Nodes[0].Post(travelling, "/megabyte", "").Is(t, http.StatusOK)
	}
	c.Join("n2", roles)
	c.Join("n3", roles)
	return c
}

func other(c *rig.Cluster, than ...*rig.Node) *rig.Node {
	return c.Nodes[slices.IndexFunc(c.Nodes, func(n *rig.Node) bool { return !slices.Contains(than, n) })]
}

func TestFailoverHoldsRequestsForSeconds(t *testing.T) {
	const rounds = 3
	miss := misses(t)
	for _, size := range []int{1, 100} {
		var sides []*side
		targets := map[*side]time.Duration{}
		for _, leads := range []bool{false, true} {
			for _, signal := range []string{"kill -9", "SIGSTOP"} {
				s, target := &side{name: signal}, 6*time.Second
				if leads {
					s.name, target = signal+", the leader too", 8*time.Second
				}
				// A leader waits longer for a node that it has fenced before, so each round has a new cluster.
				s.measure = func() (took time.Duration) {
					if !t.Run(fmt.Sprintf("%d MB, %s", size, s.name), func(t *testing.T) { took = timeFailover(t, size, signal, leads) }) {
						t.FailNow()
					}
					return took
				}
				sides, targets[s] = append(sides, s), target
			}
		}
		interleave(rounds, sides...)

		report(fmt.Sprintf("From the holder's failure to the next acknowledged write, %d MB", size), sides...)
		for _, s := range sides {
			if slowest := slices.Max(s.times); size == 1 && slowest > targets[s] {
				miss("a failover after %s took %s; the target is %s", s.name, slowest, targets[s])
			}
		}
	}
}

func timeFailover(t *testing.T, size int, signal string, leads bool) time.Duration {
	// The leader fences only for a worker that it has seen renew through a whole lease.
	const warmUp, sendEvery = 4 * time.Second, 100 * time.Millisecond
	c := trio(t, size)
	leader := c.Leader(c.Up())
	holder := leader
	if !leads {
		holder = other(c, leader)
	}
	edge := other(c, leader, holder)
	edge.Run("host", "move", travelling, "--node", holder.Name)
	// The failure falls anywhere between two renewals.
	time.Sleep(warmUp + rand.N(time.Second))
	edge.Post(travelling, "/rows", "").Is(t, http.StatusOK)

	began := time.Now()
	if signal == "SIGSTOP" {
		holder.Pause()
		defer holder.Kill()
	} else {
		holder.Kill()
	}
	acknowledged := make(chan time.Duration, 1)
	var sent []func() rig.Reply
	for ; len(acknowledged) == 0 && time.Since(began) < rig.Timeout; time.Sleep(sendEvery) {
		sent = append(sent, rig.Background(func() rig.Reply {
			reply := edge.Post(travelling, "/rows", "")
			select {
			case acknowledged <- time.Since(began):
			default:
			}
			return reply
		}))
	}
	for _, reply := range sent {
		reply().Is(t, http.StatusOK)
	}
	rig.Equal(t, "rows", edge.Get(travelling, "/rows").Is(t, http.StatusOK).Body, strconv.Itoa(size+1+len(sent)))
	return <-acknowledged
}
