package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/rpc"
)

const (
	// electionPatience is how long after the loss of a leader callers still wait for the next.
	electionPatience = 5 * time.Second
	askAgainAfter    = 25 * time.Millisecond
)

var errNoLeader = errors.New("the cluster has no quorum: too few of its control nodes are up and in touch; see: torpor node list")

var errNotLeading = fault.New(fault.NoQuorum, "the node that was asked does not lead the cluster")

// reign is a span with one known leader, or with none.
type reign struct {
	leader string
	began  time.Time
	over   context.Context
	end    context.CancelFunc
}

func (n *Node) beginReign(leader string) {
	next := &reign{leader: leader, began: time.Now()}
	if leader != "" {
		n.metrics.leaderChanges.Inc()
	}
	next.over, next.end = context.WithCancel(n.closing)
	if last := n.reign.Swap(next); last != nil {
		last.end()
		if (last.leader == "") != (leader == "") {
			n.fsm.watchers.publish(state.Changes{Nodes: true}, false)
		}
	}
}

func (n *Node) followLeaders() {
	// One pending observation is enough, since the leader is read afresh.
	observed := make(chan raft.Observation, 1)
	observer := raft.NewObserver(observed, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	})
	n.raft.RegisterObserver(observer)
	defer n.raft.DeregisterObserver(observer)
	for {
		if _, id := n.raft.LeaderWithID(); string(id) != n.Leader() {
			n.beginReign(string(id))
		}
		select {
		case <-observed:
		case <-n.closing.Done():
			return
		}
	}
}

func (n *Node) followLeadership() {
	for {
		select {
		case <-n.closing.Done():
			return
		case elected := <-n.raft.LeaderCh():
			n.term.Store(0)
			n.fsm.watchers.publish(state.Changes{}, true)
			// Only after a barrier does the state hold all that earlier terms committed.
			if term := n.raft.CurrentTerm(); elected && n.wait(n.closing, n.raft.Barrier(0)) == nil && n.fsm.err() == nil {
				n.term.Store(term)
			}
			n.fsm.watchers.publish(state.Changes{}, true)
		}
	}
}

// Leader returns the id of the leader as far as this node knows, or nothing.
func (n *Node) Leader() string { return n.reign.Load().leader }

// Leading reports whether this node is the leader and has applied the whole log.
func (n *Node) Leading() bool { return n.Term() > 0 }

// Term returns the term in which this node leads, or zero.
func (n *Node) Term() uint64 { return n.term.Load() }

// OnLeader calls ask with the leader's id until one has answered, through any
// election. It fails with fault.NoQuorum once there has been no leader for some seconds.
func (n *Node) OnLeader(ctx context.Context, ask func(ctx context.Context, leader string) error) error {
	return n.onLeader(ctx, electionPatience, ask)
}

func (n *Node) onLeader(ctx context.Context, patience time.Duration, ask func(context.Context, string) error) error {
	for {
		now := n.reign.Load()
		if now.leader != "" {
			asking, cancel := context.WithCancel(ctx)
			unwatch := context.AfterFunc(now.over, cancel)
			err := ask(asking, now.leader)
			unwatch()
			cancel()
			if err == nil || !errors.Is(err, rpc.ErrNoAnswer) && fault.CodeOf(err) != fault.NoQuorum && now.over.Err() == nil {
				return err
			}
		} else if time.Since(now.began) > patience {
			return fault.New(fault.NoQuorum, "%w", errNoLeader)
		}
		select {
		case <-now.over.Done():
		case <-time.After(askAgainAfter):
		case <-ctx.Done():
		}
		if err := errors.Join(ctx.Err(), n.closing.Err(), n.fsm.err()); err != nil {
			return fault.New(fault.NoQuorum, "no leader has answered: %w", err)
		}
	}
}

// StepDown hands the leadership to another control node, if this one has it and one is up.
func (n *Node) StepDown(ctx context.Context) error {
	now := n.State()
	for _, server := range n.servers() {
		node, _ := now.NodeByID(string(server.ID))
		if n.Leading() && node.ID != n.id && server.Suffrage == raft.Voter && now.Lively(node) && !node.Leaving {
			return n.wait(ctx, n.raft.LeadershipTransferToServer(server.ID, server.Address))
		}
	}
	return nil
}
