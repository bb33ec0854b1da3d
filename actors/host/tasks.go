package host

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/node/wake"
)

// Evict stops a host and gives up its local copy. With ifIdle it refuses a host that is in use.
func (d *Registry) Evict(ctx context.Context, c *claim.Claim, ifIdle, detach bool) error {
	if plan := d.Plan(d.cfg.Cluster.State(), c); plan.Idle == 0 && plan.Denial == "" {
		return lifecycle.AlwaysOn(c.Name)
	}
	evict := chore((*wake.Run).Evict)
	if evict.IfIdle = ifIdle; detach {
		return d.Tell(ctx, c, evict)
	}
	return d.Ask(ctx, c, evict)
}

// CarryOut does this node's part in the transition that c is in the middle of.
func (d *Registry) CarryOut(ctx context.Context, c *claim.Claim) error {
	switch t := c.Transition.(type) {
	case claim.Restoring:
		return d.Ask(ctx, c, chore(func(run *wake.Run, ctx context.Context) error { return run.Restore(ctx, t) }))
	case claim.Moving:
		if t.Phase == claim.Staging {
			return d.stage(ctx, c)
		}
		if !t.Probe {
			return d.Ask(ctx, c, ordered((*wake.Run).Land))
		}
		return d.Ask(ctx, c, goal(lifecycle.Wake))
	}
	return fault.New(fault.Stale, "%s needs nothing of this node", c.Name)
}

// stage gets ready for a host that is moving here, while its source still serves.
func (d *Registry) stage(ctx context.Context, c *claim.Claim) error {
	if build, built := d.cfg.Cluster.State().Installed(c); built {
		return d.cfg.StoreJobs.Fetch(ctx, build.ID.Content())
	}
	return nil
}

// DoDuty does what this node owes a host.
func (d *Registry) DoDuty(ctx context.Context, c *claim.Claim, duty claim.Duty) error {
	switch {
	case duty.Kind == claim.Discard:
		// Whatever an earlier stay here left running ends first.
		if err := d.Ask(ctx, c, goal(lifecycle.Sleep)); err != nil {
			return err
		}
		return d.cfg.Data.Discard(state.RefOf(c))
	case duty.Kind != claim.Release:
		return fault.New(fault.Conflict, "the node does not know the duty %.40q; upgrade it", duty.Kind)
	case c.Executor().Node == duty.Node:
		return nil // the host has come back, and its wake judges the folder
	}
	return d.Ask(ctx, c, giveUp(duty.Last))
}

// CleanUp ends what a folder's last wake left open, and drops the folder if its host is elsewhere.
func (d *Registry) CleanUp(ctx context.Context, c *claim.Claim) error {
	if self := d.cfg.Guard.Current().Holder.Node; c.Executor().Node != self && c.Holder.Node != self {
		return d.Tell(ctx, c, giveUp(c.Attempt))
	}
	// Asking for its status gives such a host an actor, which sets about it.
	_, err := d.status(ctx, c)
	return err
}

func chore(work wake.Task) Request {
	return Request{Asked: lifecycle.Asked{Goal: lifecycle.Task}, chore: work}
}

// ordered is a chore of the cluster's own, which may touch a host that is not settled here.
func ordered(work wake.Task) Request {
	asked := chore(work)
	asked.Ordered = true
	return asked
}

func giveUp(lastEpoch uint64) Request {
	return ordered(func(run *wake.Run, ctx context.Context) error { return run.GiveUp(ctx, lastEpoch) })
}
