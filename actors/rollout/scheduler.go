// Package rollout runs one scheduler actor, on the leader, for each app that has
// a build on its way to a host, or from one. A scheduler messages host actors,
// shares no lock with them, and keeps nothing that is not in Raft.
package rollout

import (
	"context"
	"time"

	"torpor/actors/internal/queued"
	"torpor/actors/internal/supervise"
	"torpor/actors/router"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
)

// Spawn returns the function that starts and retires schedulers as the state
// changes. All of them stop when ctx ends.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, hosts *router.Router, sureTime func() time.Time) func() {
	type running struct {
		ref  supervise.Ref[supervise.Signal]
		stop context.CancelFunc
	}
	supervise.SpawnWorker(ctx, supervisor, "builds", func() []supervise.Job {
		return []supervise.Job{{Key: "collect builds", Do: func(ctx context.Context) error { return collectAll(ctx, node, sureTime) }}}
	})
	schedulers := map[string]running{}
	return func() {
		wanted := node.State().RollingOut()
		for name := range wanted {
			if known, ok := schedulers[name]; ok {
				known.ref.Send(supervise.Nudge)
				continue
			}
			alive, stop := context.WithCancel(ctx)
			own := scheduler{app: name, cluster: node, hosts: hosts, sureTime: sureTime}
			schedulers[name] = running{supervise.SpawnWorker(alive, supervisor, name, own.due), stop}
		}
		for name, known := range schedulers {
			if !wanted[name] {
				known.stop()
				delete(schedulers, name)
			}
		}
	}
}

type scheduler struct {
	app      string
	cluster  *cluster.Node
	hosts    *router.Router
	sureTime func() time.Time
}

func (s scheduler) due() (jobs []supervise.Job) {
	now := s.cluster.State()
	app, err := now.App(s.app)
	if err != nil {
		return nil
	}
	jobs = s.betaJobs(app.Beta)
	if r := app.Rollout; r.Active() && !r.Paused {
		jobs = append(jobs, supervise.Job{Key: "plan the rollout of " + s.app, Do: s.plan})
	}
	if now.Returns(s.app) {
		jobs = append(jobs, supervise.Job{Key: "take hosts of " + s.app + " back", Do: s.planReturn})
	}
	swapped := map[string]bool{}
	for op := range now.LiveOperations() {
		if op.App == s.app && op.Action == queue.Swap && op.Started() {
			jobs = append(jobs, queued.Job(s.cluster, op, s.runSwap))
			swapped[op.Host] = true
		}
	}
	for c := range now.InTransition() {
		if _, swapping := c.Transition.(claim.Swapping); swapping && c.App == s.app && !swapped[c.Name] {
			jobs = append(jobs, supervise.Job{Key: "trial on " + c.Name, Do: func(ctx context.Context) error { return s.finishTrial(ctx, c) }})
		}
	}
	return jobs
}

// awaitBriefly waits until the state satisfies done, for a second at most.
func (s scheduler) awaitBriefly(ctx context.Context, done func(*state.State) bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = s.cluster.Await(ctx, done) // the caller rereads the state either way
}
