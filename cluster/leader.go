package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
	"torpor/internal/network/rpc"
)

const (
	// leaderlessTimeout is how long callers wait for a new leader, counted from the loss of the last.
	leaderlessTimeout = 5 * time.Second
	retryPause        = 25 * time.Millisecond
)

var errNoLeader = errors.New("the cluster has no quorum: too few of its control nodes are up and in touch; see: torpor node list")

// ErrNotLeading refuses a call that only the leader can answer.
var ErrNotLeading = fault.New(fault.NoQuorum, "the node that was asked does not lead the cluster")

// leaderPeriod is a span of time in which this node knows of one leader, or of none.
type leaderPeriod struct {
	leader string
	began  time.Time
	// over is cancelled when the next period begins.
	over context.Context
	end  context.CancelFunc
}

func (n *Node) beginPeriod(leader string) {
	next := &leaderPeriod{leader: leader, began: time.Now()}
	if leader != "" {
		n.metrics.leaderChanges.Inc()
	}
	next.over, next.end = context.WithCancel(n.closing)
	if last := n.period.Swap(next); last != nil {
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
			n.beginPeriod(string(id))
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
			term := n.raft.CurrentTerm()
			if elected && n.appliesWholeLog() {
				n.term.Store(term)
			}
			n.fsm.watchers.publish(state.Changes{}, true)
		}
	}
}

// appliesWholeLog waits until the state contains all that earlier terms committed, and reports whether it does.
func (n *Node) appliesWholeLog() bool {
	return n.wait(n.closing, n.raft.Barrier(0)) == nil && n.fsm.err() == nil
}

// Leader returns the id of the leader as far as this node knows, or an empty string.
func (n *Node) Leader() string { return n.period.Load().leader }

// Leading reports whether this node is the leader and has applied the whole log.
func (n *Node) Leading() bool { return n.Term() > 0 }

// Term returns the term in which this node leads, or zero.
func (n *Node) Term() uint64 { return n.term.Load() }

// OnLeader calls ask with the leader's id until one has answered, through any
// election. It fails with fault.NoQuorum once there has been no leader for some seconds.
func (n *Node) OnLeader(ctx context.Context, ask func(ctx context.Context, leader string) error) error {
	return n.onLeader(ctx, leaderlessTimeout, ask)
}

func (n *Node) onLeader(ctx context.Context, timeout time.Duration, ask func(context.Context, string) error) error {
	for {
		period := n.period.Load()
		if period.leader != "" {
			asking, cancel := context.WithCancel(ctx)
			unwatch := context.AfterFunc(period.over, cancel)
			err := ask(asking, period.leader)
			unwatch()
			cancel()
			transient := errors.Is(err, rpc.ErrNoAnswer) || fault.CodeOf(err) == fault.NoQuorum
			leaderChanged := period.over.Err() != nil
			if err == nil || !transient && !leaderChanged {
				return err
			}
		} else if time.Since(period.began) > timeout {
			return fault.New(fault.NoQuorum, "%w", errNoLeader)
		}
		_ = wait.For(ctx, period.over.Done(), retryPause) // the next line reports the end of ctx
		if err := errors.Join(ctx.Err(), n.closing.Err(), n.fsm.err()); err != nil {
			return fault.New(fault.NoQuorum, "no leader has answered: %w", err)
		}
	}
}

// StepDown hands the leadership to another control node, if this node leads and another is up.
func (n *Node) StepDown(ctx context.Context) error {
	now := n.State()
	for _, server := range n.servers() {
		node, _ := now.NodeByID(string(server.ID))
		otherVoter := node.ID != n.id && server.Suffrage == raft.Voter
		available := now.IsUp(node) && !node.Leaving
		if n.Leading() && otherVoter && available {
			return n.wait(ctx, n.raft.LeadershipTransferToServer(server.ID, server.Address))
		}
	}
	return nil
}
