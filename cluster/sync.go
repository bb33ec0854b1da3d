package cluster

import (
	"context"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

// lagTimeout is how long a node waits for entries that another node has applied, before it acts on its own state.
const lagTimeout = 2 * time.Second

type syncRequest struct {
	// Confirm makes the leader prove that it still leads, which takes a write to the log.
	Confirm bool
}

// Progress is an index in the log.
type Progress struct{ Index uint64 }

var syncCall = rpc.Declare[syncRequest, Progress]("Sync", rpc.Members).Eager()

// Sync returns a state that contains every command committed before the call.
func (n *Node) Sync(ctx context.Context) (*state.State, error) {
	index, err := n.leaderIndex(ctx, syncRequest{Confirm: true})
	if err != nil {
		return nil, err
	}
	return n.awaitIndex(ctx, index)
}

// Refresh brings this node's state up to the leader's, if one answers soon. It
// writes nothing, and concurrent calls share one request.
func (n *Node) Refresh(ctx context.Context) {
	if n.Leading() {
		return
	}
	_, _ = n.refreshes.Next(ctx, func() (rpc.Nothing, error) { // without an answer, callers use the state that this node has
		ctx, cancel := context.WithTimeout(n.closing, lagTimeout)
		defer cancel()
		index, err := n.leaderIndex(ctx, syncRequest{})
		if err == nil {
			_, err = n.awaitIndex(ctx, index)
		}
		return rpc.Nothing{}, err
	})
}

func (n *Node) leaderIndex(ctx context.Context, ask syncRequest) (uint64, error) {
	var at Progress
	err := n.onLeader(ctx, lagTimeout, func(ctx context.Context, leader string) (err error) {
		at, err = syncCall.Call(ctx, n.peers, leader, ask)
		return err
	})
	return at.Index, err
}

// serveSync confirms with a barrier, because VerifyLeader counts non-voters.
func (n *Node) serveSync(ctx context.Context, _ mesh.Peer, ask syncRequest) (Progress, error) {
	if ask.Confirm && n.Leading() && len(n.Voters()) > 1 {
		if _, err := n.barriers.Next(ctx, n.barrier); err != nil {
			return Progress{}, fault.New(fault.NoQuorum, "%w", err)
		}
	}
	if !n.Leading() {
		return Progress{}, ErrNotLeading
	}
	return Progress{Index: n.Index()}, nil
}

func (n *Node) barrier() (rpc.Nothing, error) {
	return rpc.Nothing{}, n.wait(n.closing, n.raft.Barrier(enqueueTimeout))
}

func (n *Node) awaitIndex(ctx context.Context, index uint64) (*state.State, error) {
	now, err := n.Await(ctx, func(s *state.State) bool { return s.Meta().Index >= index || n.fsm.err() != nil })
	if err == nil {
		err = n.fsm.err()
	}
	if err != nil {
		return nil, fault.New(fault.NoQuorum, "this node has not caught up with the leader: %w", err)
	}
	return now, nil
}

// Index implements rpc.Log.
func (n *Node) Index() uint64 { return n.State().Meta().Index }

// Reach implements rpc.Log.
func (n *Node) Reach(ctx context.Context, index uint64) {
	if n.Index() < index && n.Leader() != "" {
		ctx, cancel := context.WithTimeout(ctx, lagTimeout)
		defer cancel()
		_, _ = n.awaitIndex(ctx, index) // a caller that cannot act on an older state checks the index itself
	}
}
