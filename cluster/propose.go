package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"torpor/cluster/internal/codec"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
)

// enqueueTimeout bounds the wait for room in the leader's queue.
const enqueueTimeout = 5 * time.Second

// Propose commits a command and returns a state that includes it, once this
// node has applied it. With the code fault.NoQuorum the outcome is unknown; any
// other error means that nothing changed.
func (n *Node) Propose(ctx context.Context, cmd state.Command) (*state.State, error) {
	entry, err := codec.EncodeEntry(cmd, time.Now())
	if err != nil {
		return nil, fault.New(fault.Invalid, "the change cannot be stored: %w", err)
	}
	future := n.raft.Apply(entry, enqueueTimeout)
	if err := n.wait(ctx, future); err != nil {
		return nil, unconfirmed(err)
	}
	result := future.Response().(applied)
	return result.state, result.err
}

func unconfirmed(cause error) error {
	return fault.New(fault.NoQuorum, "the cluster did not confirm the change, so it may or may not have been made: %w", cause)
}

// wait gives a future the deadline that it lacks. Raft never answers one that
// is still in its queue at shutdown.
func (n *Node) wait(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-n.closing:
		return raft.ErrRaftShutdown
	case <-ctx.Done():
		return ctx.Err()
	}
}
