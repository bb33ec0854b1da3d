// Package claims drives the transitions of claims on the leader.
package claims

import (
	"context"

	"torpor/actors/host"
	"torpor/actors/internal/supervise"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/custody"
)

type driver struct {
	cluster *cluster.Node
	hosts   *host.Directory
	keeper  *custody.Keeper
}

// Spawn starts the driver, which runs until ctx ends, and returns the function
// that tells it of changes.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, hosts *host.Directory, keeper *custody.Keeper) func(cluster.Changes) {
	ref := supervise.SpawnWorker(ctx, supervisor, "claims", driver{cluster: node, hosts: hosts, keeper: keeper}.due)
	return func(cluster.Changes) { ref.Send(supervise.Nudge) }
}

func (d driver) due() []supervise.Job {
	var jobs []supervise.Job
	for c := range d.cluster.State().InTransition() {
		var step func(context.Context) error
		switch t := c.Transition.(type) {
		case claim.Deleting:
			step = func(ctx context.Context) error { return d.stop(ctx, c) }
		case claim.Parking:
			step = func(ctx context.Context) error { return d.cleanUp(ctx, c, t) }
		case claim.Restoring:
			step = func(ctx context.Context) error { return d.restore(ctx, c, t) }
		default:
			continue
		}
		jobs = append(jobs, supervise.Job{Key: "transition of " + c.Name, Do: step})
	}
	return jobs
}

// stop keeps the name taken until there is evidence: an old process may still
// have the database open.
func (d driver) stop(ctx context.Context, c *claim.Claim) error {
	evidence, err := d.hosts.Ask(ctx, c, lifecycle.Asked{Goal: lifecycle.Prove, Fence: c.TransitionFence()})
	if err != nil {
		return err
	}
	_, err = d.cluster.Propose(ctx, state.ParkWith(c.Name, evidence))
	return err
}

func (d driver) cleanUp(ctx context.Context, c *claim.Claim, parking claim.Parking) error {
	if err := d.keeper.Discard(ctx, state.RefOf(c)); err != nil {
		return err
	}
	_, err := d.cluster.Propose(ctx, state.DutyDone{Host: state.RefOf(c), ID: parking.ID, Node: c.Holder.Node})
	return err
}

// restore gives up on any failure of its own, since requests wait while it
// lasts. Its success ends the transition in the commit of the new epoch.
func (d driver) restore(ctx context.Context, c *claim.Claim, restoring claim.Restoring) error {
	err := d.hosts.Restore(ctx, c, restoring)
	if err == nil || ctx.Err() != nil {
		return err
	}
	_, err = d.cluster.Propose(ctx, state.AbandonRestore{Host: state.RefOf(c), ID: restoring.ID, Why: err.Error()})
	if fault.CodeOf(err) == fault.Stale {
		return nil
	}
	return err
}
