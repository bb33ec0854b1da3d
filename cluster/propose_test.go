package cluster

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"torpor/internal/core/access"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/network/codec"
	"torpor/internal/network/mesh"
)

func (m *member) refused(cmd state.Command, want fault.Code, naming string) {
	m.t.Helper()
	if _, err := m.Propose(m.ctx, cmd); fault.CodeOf(err) != want || !strings.Contains(err.Error(), naming) {
		m.t.Errorf("%T from %s gave %q (%v), want %q with %q", cmd, m.name, fault.CodeOf(err), err, want, naming)
	}
}

// throughALeadersDeath proposes cmd, and stops the leader between its commit and its answer.
func (g group) throughALeadersDeath(ctx context.Context, proposer *member, cmd state.Command) (*state.State, error) {
	var chosen atomic.Bool
	dying := make(chan *member, 1)
	for _, m := range g.without(proposer) {
		proposeCall.Serve(m.peers, func(ctx context.Context, from mesh.Peer, p proposal) (verdict, error) {
			outcome, err := m.serveProposal(ctx, from, p)
			if err == nil && chosen.CompareAndSwap(false, true) {
				dying <- m
				<-m.closing.Done()
			}
			return outcome, err
		})
	}
	var after *state.State
	answered := make(chan error, 1)
	go func() {
		var err error
		after, err = proposer.Propose(ctx, cmd)
		answered <- err
	}()
	select {
	case leader := <-dying:
		leader.stop()
	case err := <-answered:
		proposer.t.Fatalf("no other member committed the command: %v", err)
	}
	err := <-answered
	return after, err
}

func TestAFollowersProposalAppliesOnceThoughItsLeaderDiesBeforeAnswering(t *testing.T) {
	g := trio(t)
	follower := g.without(g.leader())[0]
	// Applied a second time, the command would be refused.
	after, err := g.throughALeadersDeath(follower.ctx, follower, state.AddAccount{Name: "acme"})
	check(t, err)
	check(t, after.HasAccount("acme"))
}

func TestAWorkersCreateIsNotRefusedWhenItIsSentAgainToTheNextLeader(t *testing.T) {
	g := trio(t).with("w", state.Worker)
	fresh := state.HostRef{Name: "fresh.test", Incarnation: "fresh"}
	g[0].commit(state.FinishRollout{App: "default/notes", Rollout: "r1", From: rollout.Swapping},
		state.AddToken{Token: state.Token{Hash: ident.HashToken("secret"), Grant: access.Grant{Role: access.Hosts}}})
	// Checked a second time, the create would be refused for its own effect.
	worker, create := g[3], state.CreateHost{Host: fresh, App: "default/notes"}
	worker.refused(create, fault.Forbidden, "not a control node")
	after, err := g.throughALeadersDeath(ident.WithToken(worker.ctx, "secret"), worker, create)
	check(t, err)
	_, err = after.Find(fresh)
	check(t, err)
}

func TestACallThatIsInTheLogTwiceAppliesOnceOnEveryMember(t *testing.T) {
	g := trio(t)
	entry, err := codec.EncodeEntry(codec.Entry{Call: state.Call{Node: "other", Number: 1}, Command: state.AddAccount{Name: "acme"}})
	check(t, err)
	log := func() { g[0].until("the entry", func() bool { return g.leader().raft.Apply(entry, 0).Error() == nil }) }
	log()
	g[1].commit(state.DeleteAccount{Name: "acme"})
	log()
	if g.agree().HasAccount("acme") == nil {
		t.Error("the repeat was applied")
	}
}

func TestAWorkerNeitherVotesNorOpensARaftStreamNorSpeaksForAnother(t *testing.T) {
	g := group{founded(t)}.with("w", state.Worker).with("gone", state.Worker)
	control, worker, gone := g[0], g[1], g[2]
	if _, err := worker.mesh.Dial(worker.ctx, control.name, mesh.Raft); fault.CodeOf(err) != fault.Unauthorized || len(control.Voters()) != 1 {
		t.Errorf("its Raft stream gave %v, and the voters are %v", err, control.Voters())
	}
	self, _ := worker.State().Node("w")
	c, _ := worker.State().Claim(host.Name)
	worker.refused(state.TakeEpoch{Host: host, By: c.Holder, ID: "e"}, fault.Forbidden, "only for itself")
	worker.refused(state.TakeEpoch{Host: host, By: self.Holder(), ID: "e"}, fault.Stale, "held by node n1")
	worker.refused(state.FenceNode{Node: c.Holder}, fault.Forbidden, "only for itself")
	worker.refused(state.Want{Host: host, ID: "\xff"}, fault.Invalid, "UTF-8")

	want := state.Want{Host: host}
	_, err := proposeCall.Call(worker.ctx, worker.peers, control.name, proposal{Call: state.Call{Node: control.name, Number: 1}, Command: want})
	if fault.CodeOf(err) != fault.Invalid {
		t.Errorf("a call in another's name gave %v", err)
	}
	control.commit(state.RemoveNode{Name: gone.name, ID: gone.name})
	gone.refused(want, fault.Unauthorized, "not a member")
	g.updateMembers()
	if control.InRaft(gone.name) {
		t.Error("the removed node is still a member of Raft")
	}
	if after, _ := g.without(gone).agree().Claim(host.Name); after.Version != c.Version {
		t.Errorf("%+v became %+v", c, after)
	}
}

func TestACommandIsNotProposedUntilEveryMemberUnderstandsIt(t *testing.T) {
	g, cmd := trio(t), state.AddAccount{Name: "acme"}
	g[2].announce(state.Profile{Version: "0.1", Understands: slices.DeleteFunc(codec.Capabilities(), func(kind uint32) bool { return kind == codec.KindOf(cmd) })})
	index := g.agree().Meta().Index
	for _, m := range g {
		m.refused(cmd, fault.Conflict, "node n3 runs Torpor 0.1")
	}
	if g.agree().Meta().Index != index {
		t.Error("the command is in the log")
	}
	g[2].announce(profile)
	g[1].commit(cmd)
}

func TestAFollowerDoesNotCountOnTheLeaderToCheckWhatMembersCanRead(t *testing.T) {
	g, cmd := trio(t), state.AddAccount{Name: "acme"}
	g[2].announce(state.Profile{Version: "0.1", Understands: slices.DeleteFunc(codec.Capabilities(), func(kind uint32) bool { return kind == codec.KindOf(cmd) })})
	g.agree()
	for _, m := range g {
		proposeCall.Serve(m.peers, func(ctx context.Context, from mesh.Peer, p proposal) (verdict, error) {
			if from.ID != m.id {
				t.Errorf("%s forwarded the command", from.ID)
			}
			return m.serveProposal(ctx, from, p)
		})
	}
	for _, m := range g {
		m.refused(cmd, fault.Conflict, "node n3 runs Torpor 0.1")
	}
}

func TestAfterASyncEveryMemberReadsWhatAnotherCommittedEvenAcrossAHandOver(t *testing.T) {
	g := trio(t)
	for i, writer := range g {
		fence := claim.Fence{Generation: uint64(i + 1)}
		writer.commit(state.RaiseFence{Host: host, Fence: fence})
		for _, reader := range g {
			var now *state.State
			reader.until("a sync", func() bool { now, _ = reader.Sync(reader.ctx); return now != nil })
			if c, _ := now.Claim(host.Name); c.Fence != fence {
				t.Errorf("%s reads the fence at %s, want %s", reader.name, c.Fence, fence)
			}
		}
		leader := g.leader()
		leader.until("another leader", func() bool { return leader.StepDown(leader.ctx) == nil && !leader.Leading() })
	}
}
