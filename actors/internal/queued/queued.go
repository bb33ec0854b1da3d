// Package queued runs an operation that has its turn, for whichever actor carries it out.
package queued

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
	"torpor/internal/machine/failpoint"
	"torpor/internal/network/rpc"
)

// Job runs an operation for as long as it is live, and commits its outcome. If
// the error is only that the cluster or a node did not answer, the operation is tried again.
func Job(node *cluster.Node, op queue.Operation, do func(context.Context, queue.Operation) error) supervise.Job {
	live := func(now *state.State) bool {
		current, err := now.Operation(op.ID)
		return err == nil && current.Live()
	}
	return supervise.Job{Key: fmt.Sprintf("operation %d on %s", op.ID, op.Host), Do: func(ctx context.Context) error {
		ctx, cancel := node.While(ctx, live)
		defer cancel()
		failpoint.Pause(ctx, "operation-begun", op.Host)
		// A host on this node would hear of the operation even under a context that has ended.
		if !live(node.State()) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		err := do(ctx, op)
		failpoint.Pause(ctx, "operation-done", op.Host)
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

// ErrNoCapacity sends an operation back to the queue.
var ErrNoCapacity error = lifecycle.Failure{Reason: lifecycle.TooManyAwake}

// LacksCapacity reports whether a host needs a wake on a node that has no free slot.
func LacksCapacity(now *state.State, c *claim.Claim, seen host.Description) bool {
	return now.Crowded(c) && seen.Resting()
}

func outcome(op queue.Operation, err error) state.EndOperation {
	end := state.EndOperation{ID: op.ID, State: queue.Done}
	if err != nil {
		end.State, end.Code, end.Message = queue.Failed, string(fault.CodeOf(err)), err.Error()
	}
	if failure, failed := errors.AsType[lifecycle.Failure](err); failure.Reason == lifecycle.TooManyAwake {
		return state.EndOperation{ID: op.ID, State: queue.Waiting}
	} else if failed && op.Action == queue.Swap {
		end.Code = string(failure.Reason)
	}
	if errors.Is(err, ErrNotNeeded) {
		end.State = queue.Cancelled
	}
	return end
}
