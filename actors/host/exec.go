package host

import (
	"context"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/node/wake"
)

// Exec runs a command with a host's data, and returns its exit status. It
// runs beside the app, so that requests are served meanwhile, unless the host
// is stopped or cannot wake: that is when an operator needs it most.
func (d *Registry) Exec(ctx context.Context, c *claim.Claim, args []string, streams wake.Streams) (int, error) {
	active := d.hold(state.RefOf(c), c.App)
	defer d.release(active)
	status, err := d.inspect(ctx, active)
	if err != nil {
		return 0, err
	}
	if status.State != lifecycle.Down {
		err := d.Ask(ctx, c, goal(lifecycle.Wake))
		if err == nil {
			exit := 0
			err = d.beside(ctx, active, func(run *wake.Run) (err error) {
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
	err = d.Ask(ctx, c, chore(func(run *wake.Run, choreCtx context.Context) error {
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
func (d *Registry) beside(ctx context.Context, c *cell, work func(*wake.Run) error) error {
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

// Test wakes a host and runs a shell command beside its app, which must be of the given build.
func (d *Registry) Test(ctx context.Context, c *claim.Claim, build, command string) error {
	if err := d.Ask(ctx, c, goal(lifecycle.Wake)); err != nil {
		return err
	}
	active := d.hold(state.RefOf(c), c.App)
	defer d.release(active)
	return d.beside(ctx, active, func(run *wake.Run) error { return run.Test(ctx, build, command) })
}
