package router

import (
	"context"
	"errors"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/machine/wait"
	"torpor/internal/network/rpc"
)

// Holder waits until a host has a holder that can act, and returns that node. If the holder is lost, it asks for a new one.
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

// want asks for a new holder. It tries the command on s first, so that waiting for a node writes nothing.
func (r *Router) want(ctx context.Context, s *state.State, c *claim.Claim) error {
	want := state.Want{Host: state.RefOf(c), ID: ident.New()}
	_, _, err := s.Apply(0, time.Now(), want)
	if err == nil {
		_, err = r.cluster.Propose(ctx, want)
	}
	return err
}

// onHolder calls a host's holder, and repeats the call if the host changes holder or the node does not answer.
func (r *Router) onHolder(ctx context.Context, ref state.HostRef, call func(context.Context, state.Node) error) error {
	for {
		node, err := r.Holder(ctx, ref)
		if err != nil {
			return err
		}
		calling, cancel := r.whileHeld(ctx, ref, node.Holder())
		err = call(calling, node)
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
	if wait.Sleep(ctx, retryAfter) != nil {
		return fault.New(fault.Timeout, "timed out waiting for node %s; the operation continues there; see: torpor node list", silent.Name)
	}
	return nil
}

// whileHeld returns a context that ends when the holder is fenced or loses the host. Such a node may be frozen, and never answer.
func (r *Router) whileHeld(ctx context.Context, ref state.HostRef, by claim.Holder) (context.Context, context.CancelFunc) {
	return r.cluster.While(ctx, func(s *state.State) bool {
		c, gone := s.Find(ref)
		return s.Standing(by) && (gone != nil || c.Holder == by)
	})
}

func (r *Router) whileUp(ctx context.Context, node state.Node) (context.Context, context.CancelFunc) {
	return r.cluster.While(ctx, func(s *state.State) bool {
		now, err := s.Member(node.Holder())
		return err == nil && s.IsUp(now)
	})
}
