//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestLosingANodeOfSleepersDelaysTheFirstNoMore(t *testing.T) {
	const rounds, many, target = 2, 10_000, 1.1
	miss := misses(t)
	sides := map[int]*side{fewSleepers: {name: "10 sleepers"}, many: {name: "10000 sleepers"}}
	// Each round has a new cluster, which takes too long for a round of warming up.
	for range rounds {
		for hosts, s := range sides {
			if !t.Run(s.name, func(t *testing.T) { s.times = append(s.times, timeLoss(t, hosts)) }) {
				t.FailNow()
			}
		}
	}
	report("From kill -9 of their node to the response of the first host that is wanted", sides[fewSleepers], sides[many])
	if ratio := sides[many].median() / sides[fewSleepers].median(); ratio > target {
		miss("the first of %d sleepers serves %.2f times as late as the first of %d; the target is %.1f", many, ratio, fewSleepers, target)
	}
}

func timeLoss(t *testing.T, hosts int) time.Duration {
	// The leader fences only for a worker that it has seen renew through a whole lease.
	const warmUp = 4 * time.Second
	c := rig.Found(t, rig.Options{Binary: rig.Production(t)}, "n1", "control,worker,edge")
	edge, wanted := c.Nodes[0], tenant(0)
	edge.Deploy(workApp(t, "app"), wanted)
	edge.Post(wanted, "/rows", "").Is(t, http.StatusOK)
	holder, joined := c.Join("n2", "worker"), time.Now()
	edge.Run("host", "move", wanted, "--node", holder.Name)
	rig.Must(t, putToSleep(edge, wanted))
	createTenants(t, edge, holder.Name, 1, hosts)
	rig.Equal(t, "hosts on the node", edge.Member(holder.Name).Hosts, hosts)
	time.Sleep(warmUp - time.Since(joined))

	// The wait for the lease depends on when it was last renewed, so both sides fail just after a renewal.
	const applied = "torpor_raft_applied_index"
	var index float64
	for range 2 {
		index = edge.Metric(applied)
		rig.Await(t, "a renewal", func() bool { return edge.Metric(applied) > index })
	}
	began := time.Now()
	holder.Kill()
	reply := edge.Get(wanted, "/rows")
	took := time.Since(began)
	rig.Equal(t, "rows", reply.Is(t, http.StatusOK).Body, "1")
	rig.Equal(t, fmt.Sprintf("hosts left on %s", holder.Name), edge.Member(holder.Name).Hosts, hosts-1)
	return took
}
