package router

import (
	"cmp"
	"context"
	"errors"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/network/rpc"
)

// Ask waits until a host reaches the goal, or cannot. It follows the host from node to node.
func (r *Router) Ask(ctx context.Context, ref state.HostRef, asked lifecycle.Asked, detach bool) error {
	return r.follow(ctx, hostAsk{Host: ref, Goal: asked.Goal, Detach: detach})
}

// Restart is Ask for an operation of the queue. Repeating the call for one operation restarts the host only once.
func (r *Router) Restart(ctx context.Context, ref state.HostRef, operation uint64) error {
	return r.follow(ctx, hostAsk{Host: ref, Goal: lifecycle.Restart, Operation: operation})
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
