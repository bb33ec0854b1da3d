package host

import (
	"context"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/launch"
)

// Evict stops a host and gives up its local copy. With ifIdle it refuses a host that is in use.
func (d *Directory) Evict(ctx context.Context, c *claim.Claim, ifIdle, detach bool) error {
	if plan := d.plan(d.cfg.Cluster.State(), c); plan.Idle == 0 && plan.Bar == "" {
		return lifecycle.AlwaysOn(c.Name)
	}
	evict := request{Asked: lifecycle.Asked{Goal: lifecycle.Chore, IfIdle: ifIdle}, chore: (*launch.Run).Evict}
	if detach {
		return d.tell(ctx, c, evict)
	}
	_, err := d.askCell(ctx, d.hold(state.RefOf(c), c.App), evict)
	return err
}

// carryOut does this node's part in the transition that c is in the middle of.
func (d *Directory) carryOut(ctx context.Context, c *claim.Claim) error {
	switch t := c.Transition.(type) {
	case claim.Restoring:
		return d.doChore(ctx, c, func(run *launch.Run, ctx context.Context) error { return run.Restore(ctx, t) })
	case claim.Moving:
		if t.Phase == claim.Staging {
			return d.stage(ctx, c)
		}
		if !t.Probe {
			return d.doOrdered(ctx, c, (*launch.Run).Land)
		}
		_, err := d.Ask(ctx, c, lifecycle.Asked{Goal: lifecycle.Wake})
		return err
	}
	return fault.New(fault.Stale, "%s needs nothing of this node", c.Name)
}

// stage gets ready for a host that is moving here, while its source still serves.
func (d *Directory) stage(ctx context.Context, c *claim.Claim) error {
	if build, built := d.cfg.Cluster.State().Installed(c); built {
		return d.cfg.Steward.Fetch(ctx, build.ID)
	}
	return nil
}

// doDuty does what this node owes a host.
func (d *Directory) doDuty(ctx context.Context, c *claim.Claim, duty claim.Duty) error {
	switch {
	case duty.Kind == claim.Discard:
		// Whatever an earlier stay here left running ends first.
		if _, err := d.Ask(ctx, c, lifecycle.Asked{Goal: lifecycle.Sleep}); err != nil {
			return err
		}
		return d.cfg.Keeper.Discard(state.RefOf(c))
	case duty.Kind != claim.Release:
		return fault.New(fault.Conflict, "the node does not know the duty %.40q; upgrade it", duty.Kind)
	case c.Executor().Node == duty.Node:
		return nil // the host has come back, and its wake judges the folder
	}
	return d.doOrdered(ctx, c, func(run *launch.Run, ctx context.Context) error { return run.GiveUp(ctx, duty.Last) })
}

// Settle ends what a folder's last wake left open, and drops the folder if its host is elsewhere.
func (d *Directory) Settle(ctx context.Context, c *claim.Claim) error {
	if self := d.cfg.Tenure.Current().Holder.Node; c.Executor().Node != self && c.Holder.Node != self {
		giveUp := func(run *launch.Run, ctx context.Context) error { return run.GiveUp(ctx, c.Attempt) }
		return d.tell(ctx, c, request{Asked: lifecycle.Asked{Goal: lifecycle.Chore, Ordered: true}, chore: giveUp})
	}
	// Asking for its status gives such a host an actor, which sets about it.
	_, err := d.Status(ctx, c)
	return err
}

func (d *Directory) doOrdered(ctx context.Context, c *claim.Claim, chore launch.Chore) error {
	_, err := d.askCell(ctx, d.hold(state.RefOf(c), c.App), request{Asked: lifecycle.Asked{Goal: lifecycle.Chore, Ordered: true}, chore: chore})
	return err
}

func (d *Directory) doChore(ctx context.Context, c *claim.Claim, chore launch.Chore) error {
	_, err := d.askCell(ctx, d.hold(state.RefOf(c), c.App), request{Asked: lifecycle.Asked{Goal: lifecycle.Chore}, chore: chore})
	return err
}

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
		_, err := d.Ask(ctx, c, lifecycle.Asked{Goal: lifecycle.Wake})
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
	err = d.doChore(ctx, c, func(run *launch.Run, choreCtx context.Context) error {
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
	})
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
