package router

import (
	"context"
	"errors"
	"time"

	"torpor/actors/host"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/hostlog"
	"torpor/internal/network/admission"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

// serve answers the calls that other nodes make to this node's hosts.
func (r *Router) serve() {
	go serveChecks(r.mesh.Listen(mesh.Ready, nil), r.isOpen)
	wakeCall.Serve(r.peers, r.serveWake)
	askCall.Serve(r.peers, r.serveAsk)
	orderCall.Serve(r.peers, r.serveOrder)
	testCall.Serve(r.peers, r.serveTest)
	copyCall.Serve(r.peers, func(ctx context.Context, _ mesh.Peer, ask copyAsk) (none rpc.Nothing, err error) {
		c, err := r.local.Addressed(ask.Host, ask.Holder)
		if err != nil {
			return none, err
		}
		return none, r.local.CopyAhead(ctx, c)
	})
	postCall.Serve(r.peers, r.servePost)
	compareCall.Serve(r.peers, r.serveCompare)
	describeCall.Serve(r.peers, func(ctx context.Context, _ mesh.Peer, ask describeAsk) (descriptions, error) {
		hosts, err := r.local.Describe(ctx, ask.Hosts)
		return descriptions{hosts}, err
	})
	censusCall.Serve(r.peers, func(ctx context.Context, _ mesh.Peer, _ rpc.Nothing) (host.Census, error) {
		return r.local.Census(ctx)
	})
	logsCall.Serve(r.peers, func(ctx context.Context, ask logsAsk, send func(hostlog.Batch) error) error {
		return r.local.ReadLogs(ctx, ask.App, ask.Query, send)
	})
	examineCall.Serve(r.peers, func(_ context.Context, _ mesh.Peer, ask examineAsk) (examination, error) {
		return examination{r.local.Examine(ask.Age)}, nil
	})
	runningCall.Serve(r.peers, func(ctx context.Context, _ mesh.Peer, ask runningAsk) (runningHosts, error) {
		hosts, err := r.local.Running(ctx, ask.App)
		return runningHosts{hosts}, err
	})
}

// serveWake answers once a request could be admitted. The request itself follows.
func (r *Router) serveWake(ctx context.Context, _ mesh.Peer, ask wakeAsk) (woken, error) {
	failpoint.Pause(ctx, "wake-call", ask.Host.Name)
	c, err := r.local.Addressed(ask.Host, ask.Holder)
	if err != nil {
		return woken{}, err
	}
	ticket, err := r.local.Admit(ctx, r.cluster.State(), c, admission.Request{Host: c.Name, Path: ask.Path, Arrived: time.Now(), NoWake: ask.NoWake, Cause: ask.Cause})
	refusal, refused := errors.AsType[*admission.Refusal](err)
	switch {
	case refused && lifecycle.Denial(refusal.Reason).Known() && c.Version < ask.Version && r.cluster.Leader() != "":
		return woken{}, fault.New(fault.Stale, "this node has not yet heard the latest of %s", c.Name)
	case refused:
		return woken{Refusal: refusal.Reason, RetryAfter: refusal.RetryAfter}, nil
	case errors.Is(err, admission.ErrQuiet):
		return woken{Quiet: true}, nil
	case err != nil:
		return woken{}, err
	}
	defer ticket.Leave()
	return woken{Waited: ticket.Waited()}, nil
}

func (r *Router) serveAsk(ctx context.Context, _ mesh.Peer, ask hostAsk) (answer hostAnswer, err error) {
	c, err := r.local.Addressed(ask.Host, ask.Holder)
	if err != nil {
		return answer, err
	}
	request := host.Request{
		Asked:     lifecycle.Asked{Goal: ask.Goal, Build: ask.Build, Fence: ask.Fence},
		Operation: ask.Operation, IfEmpty: ask.IfEmpty,
	}
	switch {
	case ask.Goal == lifecycle.Task || !ask.Goal.Known():
		return answer, fault.New(fault.Conflict, "the node cannot be asked for goal %d; upgrade it", ask.Goal)
	case ask.Detach:
		err = r.local.Tell(ctx, c, request)
		return answer, err
	case ask.Goal == lifecycle.Prove:
		answer.Stop, answer.Proof, err = r.local.Prove(ctx, c, ask.Fence)
	default:
		err = r.local.Ask(ctx, c, request)
	}
	if failure, failed := errors.AsType[lifecycle.Failure](err); failed {
		return hostAnswer{Failure: failure}, nil
	}
	return answer, err
}

func (r *Router) serveOrder(ctx context.Context, _ mesh.Peer, order hostOrder) (none rpc.Nothing, err error) {
	c, err := r.local.Addressed(order.Host, order.Holder)
	switch {
	case err != nil:
		return none, err
	case order.Duty.Node == order.Holder.Node && c.Has(order.Duty):
		return none, r.local.DoDuty(ctx, c, order.Duty)
	case order.Transition != "" && c.TransitionFence().Owner == order.Transition:
		return none, r.local.CarryOut(ctx, c)
	}
	return none, fault.New(fault.Stale, "%s no longer needs that", c.Name)
}

func (r *Router) serveTest(ctx context.Context, _ mesh.Peer, ask testAsk) (testResult, error) {
	c, err := r.local.Addressed(ask.Host, ask.Holder)
	if err == nil {
		err = r.local.Test(ctx, c, ask.Build, ask.Command)
	}
	if failure, failed := errors.AsType[lifecycle.Failure](err); failed {
		return testResult{failure}, nil
	}
	return testResult{}, err
}

func (r *Router) servePost(ctx context.Context, _ mesh.Peer, ask postAsk) (none rpc.Nothing, err error) {
	c, err := r.local.Addressed(ask.Call.Host, ask.Holder)
	if err != nil {
		return none, err
	}
	if len(ask.Call.Run) > 0 {
		return none, r.local.RunScheduled(ctx, c, ask.Call)
	}
	return none, r.local.Post(ctx, c, ask.Call)
}

func (r *Router) serveCompare(ctx context.Context, _ mesh.Peer, ask compareAsk) (found comparison, err error) {
	c, err := r.local.Addressed(ask.Host, ask.Holder)
	if err == nil {
		found.Revertible, err = r.local.Revertible(ctx, c, ask.Point)
	}
	return found, err
}
