package nodes

import (
	"context"
	"errors"
	"time"

	"torpor/internal/core/state"
)

// leaveTimeout bounds each command that a node proposes as it shuts down.
const leaveTimeout = 3 * time.Second

// Leave says that the node is shutting down, if another could take its hosts.
// It reports whether Resign should be called once the hosts have stopped.
func (m *Member) Leave(ctx context.Context) bool {
	m.Guard.Stall(errors.New("the node is shutting down"))
	now, self := m.Cluster.State(), m.Guard.Current().Holder
	node, _ := now.Node(m.Name)
	if _, replaceable := now.Replacement(node); !replaceable || !node.Is(state.Worker) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	_, err := m.Cluster.Propose(ctx, state.Leave{By: self})
	return err == nil
}

// Resign ends the enrollment of a node whose hosts have all stopped with
// evidence, so that others can take them without waiting for a lease.
func (m *Member) Resign(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	own := m.Guard.Current()
	own.End()
	if _, err := m.Cluster.Propose(ctx, state.FenceNode{Node: own.Holder, Reason: state.ShutDown}); err != nil {
		return err
	}
	return m.verifyOwnFence(ctx, own.Holder)
}
