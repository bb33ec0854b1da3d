package clustermetrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/cluster"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
)

// Events counts node fences and the ends of rollouts. It follows them on every
// control node, so that a new leader does not count what the last one has.
type Events struct {
	cluster          Cluster
	fences, rollouts *prometheus.CounterVec

	// fenced has each node's last enrollment that was seen fenced, and stages each app's rollout as it was last seen.
	fenced map[string]uint64
	stages map[string]stage
}

type stage struct {
	id    string
	phase rollout.Phase
}

// NewEvents returns counters that have seen all that has happened so far.
func NewEvents(registry prometheus.Registerer, node Cluster) *Events {
	with := promauto.With(registry)
	e := &Events{
		cluster: node, fenced: map[string]uint64{}, stages: map[string]stage{},
		fences:   with.NewCounterVec(prometheus.CounterOpts{Name: "torpor_node_fences_total", Help: "Nodes fenced while this one led."}, []string{"reason"}),
		rollouts: with.NewCounterVec(prometheus.CounterOpts{Name: "torpor_rollouts_total", Help: "Rollouts that ended while this node led."}, []string{"result"}),
	}
	for _, reason := range []state.FenceReason{state.Silent, state.NoStore, state.ByOperator, state.ShutDown} {
		e.fences.WithLabelValues(string(reason))
	}
	for _, result := range []rollout.Phase{rollout.Done, rollout.Failed, rollout.RolledBack} {
		e.rollouts.WithLabelValues(string(result))
	}
	e.look(cluster.Changes{All: true}, false)
	return e
}

// Notice takes in a batch of changes.
func (e *Events) Notice(changes cluster.Changes) { e.look(changes, e.cluster.Leading()) }

func (e *Events) look(changes cluster.Changes, counts bool) {
	now := e.cluster.State()
	if changes.All || changes.Nodes {
		for node := range now.Nodes() {
			if node.Fence.Phase != "" && e.fenced[node.Name] != node.Enrollment {
				e.fenced[node.Name] = node.Enrollment
				if counts {
					e.fences.WithLabelValues(string(node.Fence.Reason)).Inc()
				}
			}
		}
	}
	if changes.All {
		for app := range now.Apps() {
			e.follow(app, counts)
		}
	}
	for name := range changes.Apps {
		if app, err := now.App(name); err == nil {
			e.follow(app, counts)
		} else {
			delete(e.stages, name)
		}
	}
}

func (e *Events) follow(app state.App, counts bool) {
	now := stage{app.Rollout.ID, app.Rollout.Phase}
	if counts && now != e.stages[app.Name] && now.phase != "" && !app.Rollout.Active() {
		e.rollouts.WithLabelValues(string(now.phase)).Inc()
	}
	e.stages[app.Name] = now
}
