package clustermetrics

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/cluster"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

const app = "default/notes"

// replica is a node's copy of the state, with the metrics that follow it.
type replica struct {
	t        testing.TB
	now      *state.State
	leads    bool
	registry *prometheus.Registry
	events   *Events
}

func (r *replica) State() *state.State { return r.now }
func (r *replica) Leading() bool       { return r.leads }

func (r *replica) apply(cmds ...state.Command) {
	r.t.Helper()
	for _, cmd := range cmds {
		next, changes, err := r.now.Apply(r.now.Meta().Index+1, time.Now(), cmd)
		if err != nil {
			r.t.Fatalf("%T: %v", cmd, err)
		}
		r.now = next
		r.events.Notice(cluster.Changes{Nodes: changes.Nodes, Apps: map[string]bool{app: len(changes.Apps) > 0}})
	}
}

func (r *replica) holder() claim.Holder {
	node, _ := r.now.Node("n1")
	return node.Holder()
}

func ref(i int) state.HostRef {
	return state.HostRef{Name: fmt.Sprintf("h%d.test", i), Incarnation: fmt.Sprint("life", i)}
}

func leaderOf(t testing.TB, hosts int) *replica {
	r := &replica{t: t, now: new(state.State), leads: true, registry: prometheus.NewRegistry()}
	r.registry.MustRegister(NewCollector(r, func(context.Context) (wire.NodeList, error) { return wire.NodeList{}, nil }))
	r.events = NewEvents(r.registry, r)
	r.apply(state.Found{ClusterID: "cluster"}, state.AddRegion{Name: "east", Store: state.Store{URL: "s3://east"}},
		state.Enroll{Name: "n1", ID: "n1", Region: "east", Roles: []string{state.Control, state.Worker}})
	r.apply(state.Announce{By: r.holder()}, state.Deploy{ID: "r1", Build: state.Build{ID: buildid.Parse("b"), Config: config.Config{Name: app}}, First: ref(0)},
		state.CompleteCreate{Host: ref(0)}, state.EndOperation{ID: 1, State: queue.Cancelled},
		state.FinishRollout{App: app, Rollout: "r1", From: rollout.Trying}, state.FinishRollout{App: app, Rollout: "r1", From: rollout.Swapping})
	for i := 1; i < hosts; i++ {
		r.apply(state.CreateHost{Host: ref(i), App: app}, state.CompleteCreate{Host: ref(i)})
	}
	return r
}

// scrape returns each series, as its name and its label's value.
func (r *replica) scrape() map[string]float64 {
	families, err := r.registry.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	all := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := family.GetName()
			for _, label := range m.GetLabel() {
				key += " " + label.GetValue()
			}
			all[key] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	return all
}

func (r *replica) expect(series string, want float64) {
	r.t.Helper()
	if got, found := r.scrape()[series]; !found || got != want {
		r.t.Errorf("%s is %v (present: %t), want %v", series, got, found, want)
	}
}

func TestScrapesShareACountForLongerAsTheClusterGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := leaderOf(t, 2000)
		r.expect("torpor_cluster_hosts_down no-node", 0)
		r.apply(state.FenceNode{Node: r.holder(), Reason: state.ByOperator}, state.VerifyFence{Node: r.holder()})
		time.Sleep(900 * time.Millisecond)
		r.expect("torpor_cluster_hosts_down no-node", 0)
		time.Sleep(200 * time.Millisecond)
		r.expect("torpor_cluster_hosts_down no-node", 2000)
	})
}

func TestHostsThatCannotWakeAreCountedByReason(t *testing.T) {
	r := leaderOf(t, 4)
	early := state.HostRef{Name: "early.test", Incarnation: "early"}
	r.apply(state.Enqueue{Host: ref(1), Action: queue.Stop}, state.Enqueue{Host: ref(2), Action: queue.Stop},
		state.RaiseFence{Host: ref(3), Fence: claim.Fence{Generation: 1}},
		state.Deploy{ID: "r2", Build: state.Build{ID: buildid.Parse("c"), Config: config.Config{Name: "default/unbuilt"}}, First: early},
		state.CompleteCreate{Host: early}, state.EndOperation{ID: 4, State: queue.Cancelled})
	for reason, hosts := range map[string]float64{"stopped": 2, "fenced": 1, "no-build": 1, "held-down": 0, "no-node": 0} {
		r.expect("torpor_cluster_hosts_down "+reason, hosts)
	}
}

func TestAStandbyIsUnusableOnceItsNodeIsFenced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := leaderOf(t, 2)
		worker := []string{state.Worker}
		r.apply(state.AddInvite{Invite: state.Invite{Hash: "n2", Roles: worker, Expires: time.Now().Add(time.Hour)}},
			state.Enroll{Invite: "n2", Name: "n2", ID: "n2", Region: "east", Roles: worker})
		other, _ := r.now.Node("n2")
		r.apply(state.Announce{By: other.Holder()}, state.SetStandby{Host: ref(1), Wanted: true})
		r.expect("torpor_cluster_standbys usable", 1)
		r.apply(state.FenceNode{Node: other.Holder(), Reason: state.ByOperator})
		time.Sleep(time.Second)
		r.expect("torpor_cluster_standbys usable", 0)
		r.expect("torpor_cluster_standbys unusable", 1)
	})
}

func TestABuildCountsOnceWhateverItsVariables(t *testing.T) {
	r := leaderOf(t, 1)
	r.apply(state.SetEnv{ID: "e1", App: app, Set: []claim.Variable{{Name: "A", Value: "1"}}},
		state.Deploy{ID: "r2", Build: state.Build{ID: buildid.Parse("c"), Bytes: 700, Config: config.Config{Name: "default/other"}}})
	r.expect("torpor_cluster_builds", 2)
	r.expect("torpor_cluster_builds_bytes", 700)
}

func TestWorkAgesUntilItIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := leaderOf(t, 1)
		r.apply(state.CreateHost{Host: ref(1), App: app})
		r.expect("torpor_cluster_transitions creating", 1)
		time.Sleep(time.Minute)
		r.apply(state.CreateHost{Host: ref(2), App: app})
		r.expect("torpor_cluster_work_age_seconds transition", 60)
		time.Sleep(time.Second)
		r.apply(state.CompleteCreate{Host: ref(1)})
		r.expect("torpor_cluster_work_age_seconds transition", 1)
	})
}

func TestOnlyTheLeaderReportsAndItCountsNothingTwice(t *testing.T) {
	r := leaderOf(t, 1)
	r.leads = false
	r.apply(state.FenceNode{Node: r.holder(), Reason: state.ByOperator})
	if _, found := r.scrape()["torpor_cluster_hosts"]; found {
		t.Error("a follower reports on the cluster")
	}
	r.leads = true
	r.events.Notice(cluster.Changes{All: true})
	r.expect("torpor_node_fences_total operator", 0)
	r.expect("torpor_rollouts_total done", 1)

	r.apply(state.VerifyFence{Node: r.holder()}, state.Reenroll{By: r.holder()})
	r.apply(state.FenceNode{Node: r.holder(), Reason: state.ByOperator}, state.VerifyFence{Node: r.holder()})
	r.expect("torpor_node_fences_total operator", 1)
}

func BenchmarkScrape(b *testing.B) {
	for _, hosts := range []int{10, 100_000} {
		r := leaderOf(b, hosts)
		b.Run(fmt.Sprint("scrape/", hosts), func(b *testing.B) {
			for r.scrape(); b.Loop(); {
				r.scrape()
			}
		})
		b.Run(fmt.Sprint("count/", hosts), func(b *testing.B) {
			for b.Loop() {
				count{}.next(r.now, time.Now())
			}
		})
	}
}
