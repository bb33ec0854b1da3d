package host

import (
	"context"
	"errors"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/launch"
	"torpor/internal/system/mesh"
	"torpor/internal/system/rpc"
)

// Exec runs a command with a host's data, and returns its exit status. It
// runs beside the app, so that requests are served meanwhile, unless the host
// is stopped or cannot wake: that is when an operator needs it most.
func (d *Directory) Exec(ctx context.Context, c *claim.Claim, args []string, streams launch.Streams) (int, error) {
	active := d.hold(state.RefOf(c), c.App)
	defer d.release(active)
	status, err := d.inspect(ctx, active)
	if err != nil {
		return 0, err
	}
	if status.State != lifecycle.Down {
		err := d.ask(ctx, c, goal(lifecycle.Wake))
		if err == nil {
			exit := 0
			err = d.beside(ctx, active, func(run *launch.Run) (err error) {
				exit, err = run.Exec(ctx, args, streams)
				return err
			})
			return exit, err
		}
		if fault.CodeOf(err) != fault.WakeFailed {
			return 0, err
		}
	}
	// The chore may outlive a caller who gives up, and must not write to its streams after that.
	began, code := make(chan struct{}, 1), make(chan int, 1)
	err = d.ask(ctx, c, chore(func(run *launch.Run, choreCtx context.Context) error {
		select {
		case began <- struct{}{}:
		default:
			return context.Canceled
		}
		exit := 0
		defer func() { code <- exit }()
		err := run.Open(choreCtx)
		if err == nil {
			exit, err = run.Exec(choreCtx, args, streams)
		}
		return err
	}))
	select {
	case began <- struct{}{}:
		return 0, err
	default:
		return <-code, err
	}
}

// beside does work with a run that serves, and keeps the host awake meanwhile.
func (d *Directory) beside(ctx context.Context, c *cell, work func(*launch.Run) error) error {
	pass, err := c.door.Enter(ctx, time.Now())
	if err != nil {
		return fault.New(fault.Unavailable, "%s did not stay awake: %w", c.ref.Name, err)
	}
	defer pass.Leave()
	pass.Stream()
	status, err := d.inspect(ctx, c)
	if err != nil {
		return err
	}
	if status.serving == nil {
		return fault.New(fault.Unavailable, "%s did not stay awake; try again", c.ref.Name)
	}
	return work(status.serving)
}

var testCall = rpc.Declare[testAsk, testResult]("Test", rpc.Controls)

type testAsk struct {
	Host           state.HostRef
	Holder         claim.Holder
	Build, Command string
}

type testResult struct{ Failure lifecycle.Failure }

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

func (d *Directory) serveTest(ctx context.Context, _ mesh.Peer, ask testAsk) (result testResult, err error) {
	c, err := d.addressed(ask.Host, ask.Holder)
	if err == nil {
		err = d.ask(ctx, c, goal(lifecycle.Wake))
	}
	if err == nil {
		active := d.hold(ask.Host, c.App)
		defer d.release(active)
		err = d.beside(ctx, active, func(run *launch.Run) error { return run.Test(ctx, ask.Build, ask.Command) })
	}
	if failure, failed := errors.AsType[lifecycle.Failure](err); failed {
		return testResult{failure}, nil
	}
	return result, err
}
