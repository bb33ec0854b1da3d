// Package operations runs the queue on the leader, with the watchdog and the maintenance jobs that
// feed it. It gives each operation its turn, and carries out all but swaps, which are the rollout schedulers'.
package operations

import (
	"context"
	"errors"
	"fmt"

	"torpor/actors/host"
	"torpor/actors/internal/supervise"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/core/upkeep"
	"torpor/internal/system/failpoint"
	"torpor/internal/system/rpc"
)

type runner struct {
	cluster *cluster.Node
	hosts   *host.Router
}

// Spawn starts the actor, which runs until ctx ends, and returns the function that tells it of changes.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, hosts *host.Router) func(cluster.Changes) {
	ref := supervise.SpawnWorker(ctx, supervisor, "operations", runner{cluster: node, hosts: hosts}.due)
	return func(cluster.Changes) { ref.Send(supervise.Nudge) }
}

func (r runner) due() (jobs []supervise.Job) {
	now := r.cluster.State()
	if now.Due() {
		jobs = append(jobs, supervise.Job{Key: "pass over the queue", Do: func(ctx context.Context) error {
			_, err := r.cluster.Propose(ctx, state.Advance{})
			return err
		}})
	}
	m := now.Maintenance()
	if now.HostCount() > 0 {
		jobs = append(jobs, supervise.Job{Key: "watch the awake hosts", Do: r.watch})
	}
	if len(m.Policy.Windows) > 0 {
		jobs = append(jobs, supervise.Job{Key: "keep the maintenance window", Do: r.keepWindow})
	}
	if m.Policy.OfJob(upkeep.Update, m.Open()) == (upkeep.Hold{}) {
		jobs = append(jobs, supervise.Job{Key: "update long sleepers", Do: r.update})
	}
	for op := range now.LiveOperations() {
		if op.Started() && op.Action != queue.Rebuild && op.Action != queue.Destroy {
			jobs = append(jobs, Job(r.cluster, op, r.carryOut))
		}
	}
	return jobs
}

// Job runs an operation for as long as it is live, and commits its outcome. If
// the error is only that the cluster or a node did not answer, it is tried again.
func Job(node *cluster.Node, op queue.Operation, do func(context.Context, queue.Operation) error) supervise.Job {
	live := func(now *state.State) bool {
		current, err := now.Operation(op.ID)
		return err == nil && current.Live()
	}
	return supervise.Job{Key: fmt.Sprintf("operation %d on %s", op.ID, op.Host), Do: func(ctx context.Context) error {
		ctx, cancel := node.While(ctx, live)
		defer cancel()
		failpoint.Hold(ctx, "operation-begun", op.Host)
		// A host on this node would hear of the operation even under a context that has ended.
		if !live(node.State()) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		err := do(ctx, op)
		failpoint.Hold(ctx, "operation-done", op.Host)
		if code := fault.CodeOf(err); ctx.Err() == nil && code != fault.NoQuorum && !errors.Is(err, rpc.ErrNoAnswer) {
			_, err = node.Propose(ctx, outcome(op, err))
		}
		if !live(node.State()) {
			return nil
		}
		return err
	}}
}

// ErrNotNeeded is in the chain of an error that cancels an operation rather than fails it.
var ErrNotNeeded = errors.New("not needed")

// Room returns an error that sends an operation back to the queue, if it needs a wake on a node that has no room for one.
func Room(now *state.State, c *claim.Claim, seen host.Description) error {
	if now.Crowded(c) && seen.Resting() {
		return lifecycle.Failure{Reason: lifecycle.TooManyAwake}
	}
	return nil
}

func outcome(op queue.Operation, err error) state.EndOperation {
	end := state.EndOperation{ID: op.ID, State: queue.Done}
	if err != nil {
		end.State, end.Code, end.Message = queue.Failed, string(fault.CodeOf(err)), err.Error()
	}
	if failure, failed := errors.AsType[lifecycle.Failure](err); failure.Reason == lifecycle.TooManyAwake {
		return state.EndOperation{ID: op.ID, State: queue.Waiting}
	} else if failed && op.Action == queue.Rebuild {
		end.Code = string(failure.Reason)
	}
	if errors.Is(err, ErrNotNeeded) {
		end.State = queue.Cancelled
	}
	return end
}

func (r runner) carryOut(ctx context.Context, op queue.Operation) error {
	ref, now := state.HostRef{Name: op.Host, Incarnation: op.Incarnation}, r.cluster.State()
	c, err := now.Find(ref)
	if err != nil {
		return err
	}
	switch _, lost := now.Loss(c); {
	case op.Immediate() && c.Stopped != (op.Action == queue.Stop), op.Action == queue.Stop && !c.Stopped && !c.Exhausted:
		return fault.New(fault.Stale, "%w: a later stop or start of %s has replaced it", ErrNotNeeded, c.Name)
	case op.Action == queue.Restart && c.Stopped:
		return fault.New(fault.Stopped, "%w: its operator has stopped %s", ErrNotNeeded, c.Name)
	case op.Action == queue.Stop && lost, op.Action == queue.Start && c.Fence.Held():
		// Nothing runs on a holder that is lost, and nothing may under a fence.
		return nil
	case op.Action == queue.Stop:
		return r.hosts.Ask(ctx, ref, lifecycle.Asked{Goal: lifecycle.Sleep}, false)
	}
	seen := r.hosts.Describe(ctx, c)[0]
	if len(op.Sources) > 0 && seen.Resting() {
		return fault.New(fault.Conflict, "%w: %s is not running, so it needs no restart", ErrNotNeeded, c.Name)
	}
	if err := Room(now, c, seen); err != nil {
		return err
	}
	if op.Action == queue.Restart {
		return r.hosts.Restart(ctx, ref, op.ID)
	}
	return r.hosts.Ask(ctx, ref, lifecycle.Asked{Goal: lifecycle.Wake}, false)
}
