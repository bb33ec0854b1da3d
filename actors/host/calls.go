package host

import (
	"context"
	"errors"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/serve/edge"
	"torpor/internal/system/door"
	"torpor/internal/system/mesh"
	"torpor/internal/system/rpc"
)

// The messages that reach a host's actor from other nodes. Any member may wake
// a host, as any client may. Only a control node may ask for more.
var (
	wakeCall     = rpc.Declare[wakeAsk, woken]("Wake", rpc.Members).Eager()
	describeCall = rpc.Declare[describeAsk, descriptions]("Describe", rpc.Members)
	askCall      = rpc.Declare[hostAsk, hostAnswer]("Ask", rpc.Controls)
	orderCall    = rpc.Declare[hostOrder, rpc.Nothing]("Order", rpc.Controls)
	compareCall  = rpc.Declare[compareAsk, comparison]("Compare", rpc.Controls)
	runningCall  = rpc.Declare[runningAsk, runningHosts]("Running", rpc.Members)
)

type wakeAsk struct {
	Host   state.HostRef
	Holder claim.Holder
	// Path is set only if it is a quiet one.
	Path string
	// Version is that of the claim, as the edge has it.
	Version uint64
}

type woken struct {
	Waited, Quiet bool
	Refusal       string
	RetryAfter    time.Duration
}

type hostAsk struct {
	Host   state.HostRef
	Holder claim.Holder
	Goal   lifecycle.Goal
	Build  string
	Fence  claim.Fence
	Detach bool
	// Operation is the one in the queue that asks, if any.
	Operation uint64
	IfEmpty   bool
}

type compareAsk struct {
	Host   state.HostRef
	Holder claim.Holder
	Point  claim.Position
}

type comparison struct{ SameSchema bool }

type hostAnswer struct {
	Stop    claim.Stop
	Proof   lifecycle.Proof
	Failure lifecycle.Failure
}

// hostOrder names a duty, or else a transition.
type hostOrder struct {
	Host       state.HostRef
	Holder     claim.Holder
	Transition string
	Duty       claim.Duty
}

func (d *Directory) serve(peers *rpc.Exchange) {
	wakeCall.Serve(peers, d.serveWake)
	describeCall.Serve(peers, d.serveDescribe)
	askCall.Serve(peers, d.serveAsk)
	orderCall.Serve(peers, d.serveOrder)
	censusCall.Serve(peers, d.serveCensus)
	examineCall.Serve(peers, d.serveExamine)
	testCall.Serve(peers, d.serveTest)
	postCall.Serve(peers, d.servePost)
	compareCall.Serve(peers, func(ctx context.Context, _ mesh.Peer, ask compareAsk) (found comparison, err error) {
		c, err := d.addressed(ask.Host, ask.Holder)
		if err == nil {
			found.SameSchema, err = d.cfg.Keeper.SameSchema(ctx, c, ask.Point)
		}
		return found, err
	})
	runningCall.Serve(peers, func(ctx context.Context, _ mesh.Peer, ask runningAsk) (runningHosts, error) {
		hosts, err := d.running(ctx, ask.App)
		return runningHosts{hosts}, err
	})
}

// addressed returns the claim that a message is about, if the message is meant for this enrollment.
func (d *Directory) addressed(ref state.HostRef, to claim.Holder) (*claim.Claim, error) {
	if right := d.cfg.Tenure.Current(); right.Holder != to || right.Ended() {
		return nil, fault.New(fault.Stale, "the message is for enrollment %d of node %s, which is over or has not begun", to.Enrollment, to.Node)
	}
	return d.cfg.Cluster.State().Find(ref)
}

// serveWake answers once a request could be admitted. The request itself follows.
func (d *Directory) serveWake(ctx context.Context, _ mesh.Peer, ask wakeAsk) (woken, error) {
	c, err := d.addressed(ask.Host, ask.Holder)
	if err != nil {
		return woken{}, err
	}
	pass, err := d.admit(ctx, d.cfg.Cluster.State(), c, edge.Request{Host: c.Name, Path: ask.Path, Arrived: time.Now()})
	switch refusal, refused := errors.AsType[*door.Refusal](err); {
	case refused && lifecycle.Bar(refusal.Reason).Known() && c.Version < ask.Version && d.cfg.Cluster.Leader() != "":
		return woken{}, fault.New(fault.Stale, "this node has not yet heard the latest of %s", c.Name)
	case refused:
		return woken{Refusal: refusal.Reason, RetryAfter: refusal.RetryAfter}, nil
	case errors.Is(err, edge.ErrQuiet):
		return woken{Quiet: true}, nil
	case err != nil:
		return woken{}, err
	}
	defer pass.Leave()
	return woken{Waited: pass.Waited()}, nil
}

func (d *Directory) serveAsk(ctx context.Context, _ mesh.Peer, ask hostAsk) (answer hostAnswer, err error) {
	c, err := d.addressed(ask.Host, ask.Holder)
	if err != nil {
		return answer, err
	}
	asked := request{Asked: lifecycle.Asked{Goal: ask.Goal, Build: ask.Build, Fence: ask.Fence}, operation: ask.Operation, ifEmpty: ask.IfEmpty}
	switch {
	case ask.Goal == lifecycle.Chore || !ask.Goal.Known():
		return answer, fault.New(fault.Conflict, "the node cannot be asked for goal %d; upgrade it", ask.Goal)
	case ask.Detach:
		return answer, d.tell(ctx, c, asked)
	}
	evidence, err := d.askCell(ctx, d.hold(ask.Host, c.App), asked)
	if failure, failed := errors.AsType[lifecycle.Failure](err); failed {
		return hostAnswer{Failure: failure}, nil
	}
	if err != nil || ask.Goal != lifecycle.Prove {
		return answer, err
	}
	if c, err = d.cfg.Cluster.State().Find(ask.Host); err != nil {
		return answer, err
	}
	answer = hostAnswer{Stop: evidence.Stop(), Proof: evidence.Proof()}
	answer.Stop.Saved = d.cfg.Keeper.Saved(c)
	return answer, nil
}

func (d *Directory) serveOrder(ctx context.Context, _ mesh.Peer, order hostOrder) (none rpc.Nothing, err error) {
	c, err := d.addressed(order.Host, order.Holder)
	switch {
	case err != nil:
		return none, err
	case order.Duty.Node == order.Holder.Node && c.Has(order.Duty):
		return none, d.doDuty(ctx, c, order.Duty)
	case order.Transition != "" && c.TransitionFence().Owner == order.Transition:
		return none, d.carryOut(ctx, c)
	}
	return none, fault.New(fault.Stale, "%s no longer needs that", c.Name)
}
