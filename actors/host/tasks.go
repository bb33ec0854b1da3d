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
func (r *Registry) Evict(ctx context.Context, c *claim.Claim, ifIdle, detach bool) error {
	if r.Plan(r.cfg.Cluster.State(), c).KeepsAwake() {
		return lifecycle.AlwaysOn(c.Name)
	}
	evict := task((*wake.Run).Evict)
	evict.IfIdle = ifIdle
	if detach {
		return r.Tell(ctx, c, evict)
	}
	return r.Ask(ctx, c, evict)
}

// CarryOut does this node's part in the transition that c is in the middle of.
func (r *Registry) CarryOut(ctx context.Context, c *claim.Claim) error {
	switch t := c.Transition.(type) {
	case claim.Restoring:
		return r.Ask(ctx, c, task(func(run *wake.Run, ctx context.Context) error { return run.Restore(ctx, t) }))
	case claim.Moving:
		if t.Phase == claim.Staging {
			return r.stage(ctx, c)
		}
		if !t.Probe {
			return r.Ask(ctx, c, ordered((*wake.Run).Land))
		}
		return r.Ask(ctx, c, goal(lifecycle.Wake))
	}
	return fault.New(fault.Stale, "%s needs nothing of this node", c.Name)
}

// stage gets ready for a host that is moving here, while its source still serves.
func (r *Registry) stage(ctx context.Context, c *claim.Claim) error {
	if build, built := r.cfg.Cluster.State().Installed(c); built {
		return r.cfg.StoreJobs.Fetch(ctx, build.ID.Content())
	}
	return nil
}

// CopyAhead fetches the data of a host that is about to come here.
func (r *Registry) CopyAhead(ctx context.Context, c *claim.Claim) error {
	return r.cfg.Data.CopyAhead(ctx, c)
}

// DoDuty does what this node owes a host.
func (r *Registry) DoDuty(ctx context.Context, c *claim.Claim, duty claim.Duty) error {
	switch {
	case duty.Kind == claim.Discard:
		// Whatever an earlier stay here left running ends first.
		if err := r.Ask(ctx, c, goal(lifecycle.Sleep)); err != nil {
			return err
		}
		r.cfg.Timelines.Forget(state.RefOf(c))
		return r.cfg.Data.Discard(state.RefOf(c))
	case duty.Kind != claim.Release:
		return fault.New(fault.Conflict, "the node does not know the duty %.40q; upgrade it", duty.Kind)
	case c.Executor().Node == duty.Node:
		return nil // the host has come back, and its wake judges the folder
	}
	return r.Ask(ctx, c, giveUp(duty.Last))
}

// CleanUp ends what a folder's last wake left open or unsaved, and drops the folder if its host is elsewhere.
func (r *Registry) CleanUp(ctx context.Context, c *claim.Claim) error {
	if self := r.cfg.Guard.Current().Holder.Node; c.Executor().Node != self && c.Holder.Node != self {
		return r.Tell(ctx, c, giveUp(c.Attempt))
	}
	if r.cfg.Data.HasUnsavedHome(state.RefOf(c)) {
		// A host that is in use saves its HOME by waking, and one that is fenced when it wakes or leaves.
		save := task((*wake.Run).SaveHome)
		save.IfIdle = true
		if r.Ask(ctx, c, save) == nil {
			return nil
		}
	}
	// Asking for its status gives such a host an actor, which sets about it.
	_, err := r.status(ctx, c)
	return err
}

// saveHomeIfLeaving saves a HOME that only this node has, before the host goes to another.
func (r *Registry) saveHomeIfLeaving(ctx context.Context, c *claim.Claim) error {
	switch c.Transition.(type) {
	case claim.Moving, claim.Relocating:
		if r.cfg.Data.HasUnsavedHome(state.RefOf(c)) {
			return r.Ask(ctx, c, ordered((*wake.Run).SaveHome))
		}
	}
	return nil
}

func task(work wake.Task) Request {
	return Request{Asked: lifecycle.Asked{Goal: lifecycle.Task}, task: work}
}

// ordered is a task of the cluster's own, which may touch a host that is being created or moved.
func ordered(work wake.Task) Request {
	asked := task(work)
	asked.Ordered = true
	return asked
}

func giveUp(lastEpoch uint64) Request {
	return ordered(func(run *wake.Run, ctx context.Context) error { return run.GiveUp(ctx, lastEpoch) })
}
