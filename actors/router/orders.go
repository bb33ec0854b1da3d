package router

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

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
	ctx, cancel := r.whileUp(ctx, node)
	defer cancel()
	_, err = orderCall.Call(ctx, r.peers, node.ID, order)
	return err
}

// CopyAhead has a node fetch the data of a host that is about to come to it.
func (r *Router) CopyAhead(ctx context.Context, c *claim.Claim, to state.Node) error {
	ctx, cancel := r.whileUp(ctx, to)
	defer cancel()
	_, err := copyCall.Call(ctx, r.peers, to.ID, copyAsk{Host: state.RefOf(c), Holder: to.Holder()})
	return err
}
