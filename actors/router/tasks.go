package router

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// Revertible reports whether the build that a host ran at a point can take its data as it is now.
func (r *Router) Revertible(ctx context.Context, ref state.HostRef, point claim.Position) (bool, error) {
	node, err := r.Holder(ctx, ref)
	if err != nil {
		return false, err
	}
	ctx, cancel := r.whileUp(ctx, node)
	defer cancel()
	found, err := compareCall.Call(ctx, r.peers, node.ID, compareAsk{Host: ref, Holder: node.Holder(), Point: point})
	return found.Revertible, err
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

// Post wakes a host and makes a scheduled call. It returns nil once the app has answered or the command has ended, with whatever status.
func (r *Router) Post(ctx context.Context, call state.ScheduledCall) error {
	return r.onHolder(ctx, call.Host, func(ctx context.Context, node state.Node) error {
		_, err := postCall.Call(ctx, r.peers, node.ID, postAsk{Holder: node.Holder(), Call: call})
		return err
	})
}
