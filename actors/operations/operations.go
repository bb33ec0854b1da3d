// Package operations runs the queue on the leader, with the watchdog and the maintenance jobs that
// feed it. It gives each operation its turn, and carries out all but swaps, which are the rollout schedulers'.
package operations

import (
	"context"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/queued"
	"torpor/actors/internal/supervise"
	"torpor/actors/router"
	"torpor/cluster"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/core/upkeep"
)

type runner struct {
	cluster *cluster.Node
	hosts   *router.Router
}

// Spawn starts the actor, which runs until ctx ends, and returns the function that tells it of changes.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, hosts *router.Router) func() {
	ref := supervise.SpawnWorker(ctx, supervisor, "operations", runner{cluster: node, hosts: hosts}.due)
	return func() { ref.Send(supervise.Nudge) }
}

func (r runner) due() (jobs []supervise.Job) {
	now := r.cluster.State()
	if now.Due() {
		jobs = append(jobs, supervise.Job{Key: "advance the queue", Do: func(ctx context.Context) error {
			return commit.Do(ctx, r.cluster, state.Advance{})
		}})
	}
	m := now.Maintenance()
	if now.HostCount() > 0 {
		jobs = append(jobs, supervise.Job{Key: "watch the awake hosts", Do: r.watch})
	}
	if len(m.Policy.Windows) > 0 {
		jobs = append(jobs, supervise.Job{Key: "keep the maintenance window", Do: r.keepWindow})
	}
	if m.Policy.OfJob(upkeep.Update, m.Open()) == (upkeep.Veto{}) {
		jobs = append(jobs, supervise.Job{Key: "update long sleepers", Do: r.update})
	}
	for op := range now.LiveOperations() {
		if op.Started() && op.Action != queue.Swap && op.Action != queue.Destroy {
			jobs = append(jobs, queued.Job(r.cluster, op, r.carryOut))
		}
	}
	return jobs
}

func (r runner) carryOut(ctx context.Context, op queue.Operation) error {
	ref, now := state.HostOf(op), r.cluster.State()
	c, err := now.Find(ref)
	if err != nil {
		return err
	}
	_, lost := now.Loss(c)
	switch {
	case op.Immediate() && c.Stopped != (op.Action == queue.Stop), op.Action == queue.Stop && !c.Stopped && !c.Exhausted:
		return fault.New(fault.Stale, "%w: a later stop or start of %s has replaced it", queued.ErrNotNeeded, c.Name)
	case op.Action == queue.Restart && c.Stopped:
		return fault.New(fault.Stopped, "%w: its operator has stopped %s", queued.ErrNotNeeded, c.Name)
	case op.Action == queue.Stop && lost, op.Action == queue.Start && c.Fence.Raised():
		// Nothing runs on a holder that is lost, and nothing may start under a fence.
		return nil
	case op.Action == queue.Stop:
		return r.hosts.Ask(ctx, ref, lifecycle.Asked{Goal: lifecycle.Sleep}, false)
	}
	seen := r.hosts.Describe(ctx, c)[0]
	if len(op.Sources) > 0 && seen.Resting() {
		return fault.New(fault.Conflict, "%w: %s is not running, so it needs no restart", queued.ErrNotNeeded, c.Name)
	}
	if queued.LacksCapacity(now, c, seen) {
		return queued.ErrNoCapacity
	}
	if op.Action == queue.Restart {
		return r.hosts.Restart(ctx, ref, op.ID)
	}
	return r.hosts.Ask(ctx, ref, lifecycle.Asked{Goal: lifecycle.Wake}, false)
}
