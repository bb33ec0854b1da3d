package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/ident"
	"torpor/internal/network/codec"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

const (
	// enqueueTimeout bounds the wait for space in the leader's queue.
	enqueueTimeout = 5 * time.Second
	// proposeTimeout bounds the whole of a proposal.
	proposeTimeout = 15 * time.Second
)

type proposal struct {
	Call    state.Call
	Command state.Command
	// Token is the API token of the user for whom the proposer acts, if any.
	Token string
}

// verdict is the outcome of a command, and a log index that includes the command.
type verdict struct {
	Index   uint64
	Code    fault.Code
	Message string
}

var proposeCall = rpc.Declare[proposal, verdict]("Propose", rpc.Members).Eager()

// Propose commits a command through the leader, and returns a state that
// includes it once this node has applied it. Propose waits through an election, and the
// command takes effect at most once. With the code fault.NoQuorum the outcome
// may be unknown; any other error means that nothing changed.
func (n *Node) Propose(ctx context.Context, cmd state.Command) (*state.State, error) {
	ctx, cancel := context.WithTimeout(ctx, proposeTimeout)
	defer cancel()
	request := proposal{Call: n.calls.begin(n.id, n.State()), Command: cmd, Token: ident.TokenOf(ctx)}
	defer n.calls.end(request.Call)
	sent := false
	var outcome verdict
	err := n.OnLeader(ctx, func(ctx context.Context, leader string) (err error) {
		if leader != n.id {
			if err := n.checkBeforeForwarding(ctx, cmd); err != nil {
				return err
			}
		}
		sent = true
		outcome, err = proposeCall.Call(ctx, n.peers, leader, request)
		return err
	})
	// A caller that has left says nothing about the quorum.
	if fault.CodeOf(err) == fault.NoQuorum && !errors.Is(ctx.Err(), context.Canceled) {
		n.metrics.unconfirmed.Inc()
	}
	switch {
	case sent && fault.CodeOf(err) == fault.NoQuorum:
		return nil, unconfirmed(err)
	case err != nil:
		return nil, err
	}
	after, err := n.awaitIndex(ctx, outcome.Index)
	switch {
	case outcome.Code != "":
		return n.State(), fault.New(outcome.Code, "%s", outcome.Message)
	case err != nil:
		return nil, unconfirmed(err)
	}
	return after, nil
}

// checkBeforeForwarding refuses a command that some member could not read. The
// leader checks too, but an older one drops the fields that it lacks, and would commit the rest.
func (n *Node) checkBeforeForwarding(ctx context.Context, cmd state.Command) error {
	entry := codec.Entry{Command: cmd}
	// A state that lags may accept: once all members know a field, no node joins without it.
	now := n.State()
	if now.NodeCount() > 0 && codec.CheckReadable(now, entry) == nil {
		return nil
	}
	// It may not refuse, since the older member may have been upgraded meanwhile.
	now, err := n.Sync(ctx)
	if err != nil {
		return err
	}
	return codec.CheckReadable(now, entry)
}

func (n *Node) serveProposal(ctx context.Context, from mesh.Peer, p proposal) (verdict, error) {
	if !n.Leading() {
		return verdict{}, ErrNotLeading
	}
	now := n.State()
	// A repeat is not checked again: the command's own effect may have made it one to refuse.
	if first, repeat := now.OutcomeOf(p.Call); repeat && p.Call.Node == from.ID {
		return verdict{Index: now.Meta().Index, Code: first.Code, Message: first.Message}, nil
	}
	if err := n.authorize(now, from, p); err != nil {
		return verdict{}, err
	}
	entry := codec.Entry{Time: failpoint.Now(), Call: p.Call, Command: p.Command}
	encoded, err := codec.EncodeEntry(entry)
	if err != nil {
		return verdict{}, fault.New(fault.Invalid, "the change cannot be stored: %w", err)
	}
	if err := codec.CheckReadable(now, entry); err != nil {
		return verdict{}, err
	}
	began := time.Now()
	future := n.raft.Apply(encoded, enqueueTimeout)
	if err := n.wait(ctx, future); err != nil {
		return verdict{}, fault.New(fault.NoQuorum, "%w", err)
	}
	n.metrics.commits.Observe(time.Since(began).Seconds())
	if now.NodeCount() > 1 {
		// Followers hear of a commit only with the next entry, or a tenth of a second later.
		n.barriers.Start(n.barrier)
	}
	outcome := verdict{Index: future.Index()}
	refusal, _ := future.Response().(error)
	if fault.CodeOf(refusal) == fault.NoQuorum {
		return outcome, refusal
	}
	if refusal != nil {
		outcome.Code, outcome.Message = fault.CodeOf(refusal), refusal.Error()
	}
	return outcome, nil
}

// authorize refuses a command that its proposer may not give.
func (n *Node) authorize(now *state.State, from mesh.Peer, p proposal) error {
	if p.Command == nil || p.Call.Node != from.ID {
		return fault.New(fault.Invalid, "the proposal has no command, or names another node")
	}
	if from.ID == n.id {
		return nil
	}
	node, member := now.NodeByID(from.ID)
	if !member {
		return fault.New(fault.Unauthorized, "this node is not a member of the cluster")
	}
	token, _ := now.Token(ident.HashToken(p.Token))
	if token.Expired(time.Now()) {
		token = state.Token{}
	}
	return now.MaySay(node, token.Grant, p.Command)
}

func unconfirmed(cause error) error {
	if errors.Is(cause, errNoLeader) {
		return fault.New(fault.NoQuorum, "%w\nthe change may or may not have been made", cause)
	}
	return fault.New(fault.NoQuorum, "no quorum confirmed the change, so it may or may not have been made: %w", cause)
}

// wait returns a future's error, or gives up when ctx ends or the node closes.
// Raft never answers a future that is still in its queue at shutdown.
func (n *Node) wait(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		return err
	case <-n.closing.Done():
		return raft.ErrRaftShutdown
	case <-ctx.Done():
		return ctx.Err()
	}
}
