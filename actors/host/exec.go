package host

import (
	"context"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/network/admission"
	"torpor/internal/node/wake"
)

// Exec runs a command with a host's data, and returns its exit status. It
// runs beside the app, so that requests are served meanwhile, unless the host
// is stopped or cannot wake: that is when an operator needs it most.
func (r *Registry) Exec(ctx context.Context, c *claim.Claim, args []string, streams wake.Streams) (int, error) {
	active := r.acquire(state.RefOf(c), c.App)
	defer r.release(active)
	status, err := r.inspect(ctx, active)
	if err != nil {
		return 0, err
	}
	if status.State != lifecycle.Down {
		err := r.Ask(ctx, c, goal(lifecycle.Wake))
		if err == nil {
			exit := 0
			err = r.whileAwake(ctx, active, func(run *wake.Run) (err error) {
				exit, err = run.Exec(ctx, args, streams)
				return err
			})
			return exit, err
		}
		if fault.CodeOf(err) != fault.WakeFailed {
			return 0, err
		}
	}
	// The task may outlive a caller who gives up, and must not write to its streams after that.
	began, code := make(chan struct{}, 1), make(chan int, 1)
	err = r.Ask(ctx, c, task(func(run *wake.Run, taskCtx context.Context) error {
		select {
		case began <- struct{}{}:
		default:
			return context.Canceled
		}
		exit := 0
		defer func() { code <- exit }()
		err := run.Open(taskCtx)
		if err == nil {
			exit, err = run.Exec(taskCtx, args, streams)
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

// whileAwake does work with a run that serves, and keeps the host awake meanwhile.
func (r *Registry) whileAwake(ctx context.Context, e *entry, work func(*wake.Run) error) error {
	ticket, err := e.queue.Enter(ctx, time.Now())
	if err != nil {
		return fault.New(fault.Unavailable, "%s did not stay awake: %w", e.ref.Name, err)
	}
	return r.withTicket(ctx, e, ticket, work)
}

// withTicket does work with the run that the ticket keeps awake, and gives the ticket back. A stop does not wait for the work.
func (r *Registry) withTicket(ctx context.Context, e *entry, ticket *admission.Ticket, work func(*wake.Run) error) error {
	defer ticket.Leave()
	ticket.Stream()
	status, err := r.inspect(ctx, e)
	if err != nil {
		return err
	}
	if status.serving == nil {
		return fault.New(fault.Unavailable, "%s did not stay awake; try again", e.ref.Name)
	}
	return work(status.serving)
}

// Test wakes a host and runs a shell command beside its app, which must be of the given build.
func (r *Registry) Test(ctx context.Context, c *claim.Claim, build, command string) error {
	if err := r.Ask(ctx, c, goal(lifecycle.Wake)); err != nil {
		return err
	}
	active := r.acquire(state.RefOf(c), c.App)
	defer r.release(active)
	return r.whileAwake(ctx, active, func(run *wake.Run) error { return run.Test(ctx, build, command) })
}
