package router

import (
	"cmp"
	"context"
	"errors"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/network/rpc"
)

// Holder returns the node that has a host, once one that can act does. A host whose holder is lost gets another.
func (r *Router) Holder(ctx context.Context, ref state.HostRef) (state.Node, error) {
	for {
		changed, s := r.cluster.Changed(), r.cluster.State()
		c, err := s.Find(ref)
		if err != nil {
			return state.Node{}, err
		}
		node, _ := s.Node(c.Holder.Node)
		if _, lost := s.Loss(c); (lost || node.Leaving) && s.Wanting(c) {
			if err := r.want(ctx, s, c); err != nil && lost {
				return node, err
			} else if err == nil {
				continue
			}
		}
		if _, relocating := c.Transition.(claim.Relocating); s.Standing(c.Holder) && !relocating {
			return node, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return node, fault.New(fault.Timeout, "%s has no node that can act for it yet; see: torpor node list", ref.Name)
		}
	}
}

// Ask waits until a host reaches the goal, or cannot. It follows the host from node to node.
func (r *Router) Ask(ctx context.Context, ref state.HostRef, asked lifecycle.Asked, detach bool) error {
	return r.follow(ctx, hostAsk{Host: ref, Goal: asked.Goal, Detach: detach})
}

// Restart is Ask for an operation of the queue. Its repeat restarts nothing.
func (r *Router) Restart(ctx context.Context, ref state.HostRef, operation uint64) error {
	return r.follow(ctx, hostAsk{Host: ref, Goal: lifecycle.Restart, Operation: operation})
}

// SameSchema reports whether a host's databases have the schemas that they had at a point.
func (r *Router) SameSchema(ctx context.Context, ref state.HostRef, point claim.Position) (bool, error) {
	node, err := r.Holder(ctx, ref)
	if err != nil {
		return false, err
	}
	ctx, cancel := r.whileLively(ctx, node)
	defer cancel()
	found, err := compareCall.Call(ctx, r.peers, node.ID, compareAsk{Host: ref, Holder: node.Holder(), Point: point})
	return found.SameSchema, err
}

// Swap is Ask for a build. With ifEmpty, a host that has a request or a stream in flight refuses.
func (r *Router) Swap(ctx context.Context, ref state.HostRef, build buildid.Start, ifEmpty bool) error {
	return r.follow(ctx, hostAsk{Host: ref, Goal: lifecycle.Swap, Build: build, IfEmpty: ifEmpty})
}

func (r *Router) follow(ctx context.Context, ask hostAsk) (failure error) {
	err := r.onHolder(ctx, ask.Host, func(ctx context.Context, node state.Node) error {
		answer, err := r.ask(ctx, node, ask)
		if answer.Failure.Reason != "" {
			failure = fault.New(fault.WakeFailed, "%w", answer.Failure)
		}
		return err
	})
	return cmp.Or(failure, err)
}

// onHolder makes a call of a host's holder, and again of the next one if the host changes hands or the node does not answer.
func (r *Router) onHolder(ctx context.Context, ref state.HostRef, call func(context.Context, state.Node) error) error {
	for {
		node, err := r.Holder(ctx, ref)
		if err != nil {
			return err
		}
		held, cancel := r.whileHeld(ctx, ref, node.Holder())
		err = call(held, node)
		cancel()
		c, gone := r.cluster.State().Find(ref)
		left := gone == nil && (c.Holder != node.Holder() || !r.cluster.State().Standing(c.Holder))
		if err == nil || !left && !errors.Is(err, rpc.ErrNoAnswer) {
			return err
		}
		if err := pause(ctx, node); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, silent state.Node) error {
	select {
	case <-time.After(lookAgainAfter):
		return nil
	case <-ctx.Done():
		return fault.New(fault.Timeout, "the wait for node %s ran out, and what was begun there goes on; see: torpor node list", silent.Name)
	}
}

func (r *Router) ask(ctx context.Context, node state.Node, ask hostAsk) (hostAnswer, error) {
	ask.Holder = node.Holder()
	ctx, cancel := r.whileHeld(ctx, ask.Host, ask.Holder)
	defer cancel()
	return askCall.Call(ctx, r.peers, node.ID, ask)
}

// Prove returns the holder's evidence that a host has stopped under a fence.
// If the holder is lost, its verified node fence is the proof.
func (r *Router) Prove(ctx context.Context, ref state.HostRef, fence claim.Fence) (claim.Stop, lifecycle.Proof, error) {
	for {
		s := r.cluster.State()
		c, err := s.Find(ref)
		if err != nil {
			return claim.Stop{}, "", err
		}
		if _, lost := s.Loss(c); lost && (fence == c.Fence || fence == c.TransitionFence()) {
			return claim.Stop{By: c.Holder, Fence: fence}, lifecycle.NodeFenced, nil
		}
		node, _ := s.Node(c.Holder.Node)
		if s.Standing(c.Holder) {
			answer, err := r.ask(ctx, node, hostAsk{Host: ref, Goal: lifecycle.Prove, Fence: fence})
			if err == nil || !errors.Is(err, rpc.ErrNoAnswer) && r.cluster.State().Standing(c.Holder) {
				return answer.Stop, answer.Proof, err
			}
		}
		if err := pause(ctx, node); err != nil {
			return claim.Stop{}, "", err
		}
	}
}

// CarryOut has a node do its part in a host's transition.
func (r *Router) CarryOut(ctx context.Context, c *claim.Claim, by claim.Holder) error {
	return r.order(ctx, hostOrder{Host: state.RefOf(c), Holder: by, Transition: c.TransitionFence().Owner})
}

// DoDuty has a node do what it owes a host.
func (r *Router) DoDuty(ctx context.Context, c *claim.Claim, duty claim.Duty) error {
	node, _ := r.cluster.State().Node(duty.Node)
	return r.order(ctx, hostOrder{Host: state.RefOf(c), Holder: node.Holder(), Duty: duty})
}

func (r *Router) order(ctx context.Context, order hostOrder) error {
	node, err := r.cluster.State().Member(order.Holder)
	if err != nil {
		return err
	}
	ctx, cancel := r.whileLively(ctx, node)
	defer cancel()
	_, err = orderCall.Call(ctx, r.peers, node.ID, order)
	return err
}

func (r *Router) whileLively(ctx context.Context, node state.Node) (context.Context, context.CancelFunc) {
	return r.cluster.While(ctx, func(s *state.State) bool {
		now, err := s.Member(node.Holder())
		return err == nil && s.Lively(now)
	})
}

// Test runs a shell command beside a host's app, which must be of the given build. If that or the wake fails, the error is a lifecycle.Failure.
func (r *Router) Test(ctx context.Context, ref state.HostRef, build, command string) error {
	return r.onHolder(ctx, ref, func(ctx context.Context, node state.Node) error {
		result, err := testCall.Call(ctx, r.peers, node.ID, testAsk{Host: ref, Holder: node.Holder(), Build: build, Command: command})
		if result.Failure.Reason != "" {
			return result.Failure
		}
		return err
	})
}

// Post wakes a host and makes a scheduled call. It returns nil once the app has answered, with whatever status.
func (r *Router) Post(ctx context.Context, call state.ScheduledCall) error {
	return r.onHolder(ctx, call.Host, func(ctx context.Context, node state.Node) error {
		_, err := postCall.Call(ctx, r.peers, node.ID, postAsk{Holder: node.Holder(), Call: call})
		return err
	})
}
