package rpc

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
	pb "torpor/messages"
)

type proposal struct {
	Call    state.Call
	Command state.Command
	Token   string
}

type verdict struct {
	Index   uint64
	Code    fault.Code
	Message string
}

var (
	propose  = Declare[proposal, verdict]("Propose", Members)
	question = proposal{Command: state.AddAccount{Name: "acme"}}
)

// echo answers with who asked for which account.
func echo(_ context.Context, from mesh.Peer, p proposal) (verdict, error) {
	account, _ := p.Command.(state.AddAccount)
	return verdict{Message: from.ID + " " + account.Name}, nil
}

func TestACallNamesItsCallerAndAnErrorKeepsItsCodeFromAnotherNodeOrTheSame(t *testing.T) {
	first := found(t)
	for _, caller := range []node{first, first.admit(t, "worker")} {
		propose.Serve(first.Exchange, echo)
		if got, err := propose.Call(bounded(t), caller.Exchange, "first", question); err != nil || got.Message != caller.self.ID+" acme" {
			t.Errorf("got %+v and %v", got, err)
		}
		for code, refusal := range map[fault.Code]error{
			fault.Unavailable: fault.New(fault.Unavailable, "100%% full: é\n\xff"), fault.Internal: errors.New("100% full: é\n"),
		} {
			propose.Serve(first.Exchange, func(context.Context, mesh.Peer, proposal) (verdict, error) { return verdict{}, refusal })
			_, err := propose.Call(bounded(t), caller.Exchange, "first", question)
			answered(t, err, code, "100% full: é\n")
		}
	}
}

func TestEachKindOfCallerReachesOnlyTheMethodsThatAreOpenToIt(t *testing.T) {
	first, ctx := found(t), bounded(t)
	control, worker, stranger := first.admit(t, "control"), first.admit(t, "worker"), open(t, "stranger", func(*mesh.Mesh) error { return nil })
	for callers, want := range map[Callers][2]fault.Code{Controls: {fault.Forbidden, fault.Unauthorized}, Members: {"", fault.Unauthorized}, Anyone: {}} {
		method := Declare[proposal, verdict]("Propose", callers)
		method.Serve(first.Exchange, echo)
		_, err := method.Call(ctx, control.Exchange, "first", question)
		must(t, err)
		_, err = method.Call(ctx, worker.Exchange, "first", question)
		answered(t, err, want[0], "only a control node")
		conn, err := stranger.mesh.DialJoin(ctx, first.address, first.mesh.Pin())
		must(t, err)
		_, err = method.CallOn(ctx, conn, question)
		answered(t, err, want[1], "only a member")
	}
}

// later adds to m a field that this version does not know.
func later[M proto.Message](m M) M {
	m.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), nil))
	return m
}

func TestANewerNodesMethodOrCommandIsRefusedByNameAndItsExtraFieldsArePassedOver(t *testing.T) {
	first, ctx := found(t), bounded(t)
	newer := first.admit(t, "worker")
	propose.Serve(first.Exchange, echo)
	unknown := propose
	unknown.name = "/torpor.Peer/Teleport"
	_, err := unknown.Call(ctx, newer.Exchange, "first", question)
	answered(t, err, fault.Conflict, `"Teleport"; upgrade it`)

	conn, err := newer.conn("first")
	must(t, err)
	refusal := status.Convert(conn.Invoke(ctx, propose.name, &pb.Proposal{Command: later(&pb.Command{})}, &pb.Verdict{})).Message()
	if want := "conflict the call is unknown kind of Command: written by a newer version of Torpor; upgrade this node"; refusal != want {
		t.Errorf("an unknown command gave %q", refusal)
	}
	var answer pb.Verdict
	known := &pb.Command{Kind: &pb.Command_AddAccount{AddAccount: &pb.AddAccount{Name: "acme"}}}
	if err := conn.Invoke(ctx, propose.name, later(&pb.Proposal{Command: known}), &answer); err != nil || string(answer.Message) != "worker acme" {
		t.Errorf("an unknown field gave %q and %v", answer.Message, err)
	}
}

func TestAQuestionThatCannotBeSentIsNotMistakenForALostAnswer(t *testing.T) {
	_, err := propose.Call(bounded(t), found(t).admit(t, "worker").Exchange, "first", proposal{Token: "\xff"})
	answered(t, err, fault.Invalid, "token")
}

func TestANodeThatIsUnknownNotServingOrShutDownMidCallGivesNoAnswer(t *testing.T) {
	first, ctx := found(t), bounded(t)
	worker := first.admit(t, "worker")
	call := func(from node, id string) {
		t.Helper()
		_, err := propose.Call(ctx, from.Exchange, id, question)
		unanswered(t, err)
	}
	call(worker, "nobody")
	call(worker, "first")
	call(first, "first")
	propose.Serve(first.Exchange, func(ctx context.Context, _ mesh.Peer, _ proposal) (verdict, error) {
		go func() { _ = first.Close() }()
		<-ctx.Done()
		return verdict{}, nil
	})
	call(worker, "first")
	call(first, "worker")
	must(t, ctx.Err())
}

func TestARemovedNodeHearsOfItAtItsNextCall(t *testing.T) {
	first := found(t)
	worker := first.admit(t, "worker")
	propose.Serve(first.Exchange, echo)
	must(t, first.mesh.SetMembers(nil, []string{"worker"}))
	_, err := propose.Call(bounded(t), worker.Exchange, "first", question)
	unanswered(t, err)
	select {
	case <-worker.Removed():
	default:
		t.Error("the node does not know")
	}
}

// place is a log that notes what it is asked to reach.
type place struct {
	mu      sync.Mutex
	index   uint64
	reached []uint64
}

func (p *place) Index() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.index
}

func (p *place) Reach(_ context.Context, index uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.index, p.reached = max(p.index, index), append(p.reached, index)
}

func TestEachSideCatchesUpWithTheOtherEvenThroughARefusalUnlessTheCallIsEager(t *testing.T) {
	first := found(t)
	worker := first.admit(t, "worker")
	for _, c := range []struct {
		method         Method[proposal, verdict]
		callee, caller []uint64
	}{{propose, []uint64{5, 9}, []uint64{9}}, {propose.Eager(), []uint64{9}, nil}} {
		callee, caller := &place{index: 1}, &place{index: 5}
		first.Follow(callee)
		worker.Follow(caller)
		c.method.Serve(first.Exchange, func(ctx context.Context, _ mesh.Peer, _ proposal) (verdict, error) {
			callee.Reach(ctx, 9)
			return verdict{}, fault.New(fault.Stale, "refused")
		})
		_, err := c.method.Call(bounded(t), worker.Exchange, "first", question)
		answered(t, err, fault.Stale, "refused")
		if callee.Index() != 9 || !slices.Equal(callee.reached, c.callee) || !slices.Equal(caller.reached, c.caller) {
			t.Errorf("eager %t: the callee reached %v, and the caller %v", c.method.eager, callee.reached, caller.reached)
		}
	}
}
