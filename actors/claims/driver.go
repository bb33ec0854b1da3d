// Package claims drives the transitions of claims, and their duties, on the leader.
package claims

import (
	"context"
	"errors"
	"fmt"
	"time"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/supervise"
	"torpor/actors/router"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/network/rpc"
	"torpor/internal/node/storejobs"
)

// stuckAfter is how long a create may fail to write its record before it is given up.
const stuckAfter = 5 * time.Minute

type driver struct {
	cluster   *cluster.Node
	hosts     *router.Router
	storeJobs *storejobs.Runner
}

// Spawn starts the driver, which runs until ctx ends, and returns the function
// that tells it of changes.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, hosts *router.Router, storeJobs *storejobs.Runner) func() {
	d := driver{cluster: node, hosts: hosts, storeJobs: storeJobs}
	transitions := supervise.SpawnWorker(ctx, supervisor, "claims", d.due)
	relocating := supervise.SpawnWorker(ctx, supervisor, "relocations", d.dueRelocations)
	return func() {
		transitions.Send(supervise.Nudge)
		relocating.Send(supervise.Nudge)
	}
}

func (d driver) due() []supervise.Job {
	var jobs []supervise.Job
	now := d.cluster.State()
	for c := range now.Pending() {
		if step := d.stepOf(c); step != nil {
			key := "transition " + c.TransitionFence().Owner + " of " + c.Name
			jobs = append(jobs, supervise.Job{Key: key, Do: func(ctx context.Context) error { return d.whileCurrent(ctx, c, step) }})
		}
		for _, duty := range c.Duties {
			if _, creating := c.Transition.(claim.Creating); !creating && now.CanDo(c, duty) {
				key := fmt.Sprintf("duty of %s%s to %s %s", duty.Node, duty.Region, duty.Kind, c.Name)
				jobs = append(jobs, supervise.Job{Key: key, Do: func(ctx context.Context) error { return d.doDuty(ctx, c, duty) }})
			}
		}
	}
	return jobs
}

type step func(context.Context, *claim.Claim) error

func (d driver) stepOf(c *claim.Claim) step {
	switch t := c.Transition.(type) {
	case claim.Creating:
		return d.create
	case claim.Deleting:
		return d.stop
	case claim.Restoring:
		return d.restore
	case claim.Relocating:
		return d.handOver
	case claim.Moving:
		return d.moveStep(t)
	}
	return nil
}

// whileCurrent runs a step, and cancels it when the claim's transition ends. An error after that end is dropped.
func (d driver) whileCurrent(ctx context.Context, c *claim.Claim, do step) error {
	current := func(now *state.State) bool {
		newer, err := now.Find(state.RefOf(c))
		return err == nil && newer.TransitionFence() == c.TransitionFence()
	}
	ctx, cancel := d.cluster.While(ctx, current)
	defer cancel()
	if err := do(ctx, c); err != nil && current(d.cluster.State()) {
		return err
	}
	return nil
}

// create writes the host's record, once the store knows of its app.
func (d driver) create(ctx context.Context, c *claim.Claim) error {
	failpoint.Pause(ctx, "create-intended", c.Name)
	err := d.record(ctx, c)
	if err != nil && ctx.Err() == nil && (time.Since(c.CreatedAt) > stuckAfter || failpoint.Active("create-stuck", c.Name)) {
		return commit.Do(ctx, d.cluster, state.CancelCreate{Host: state.RefOf(c)})
	}
	if err != nil {
		return err
	}
	failpoint.Pause(ctx, "create-recorded", c.Name)
	return commit.Do(ctx, d.cluster, state.CompleteCreate{Host: state.RefOf(c)})
}

func (d driver) record(ctx context.Context, c *claim.Claim) error {
	now := d.cluster.State()
	if region, _ := now.Region(c.Region); region.Cataloged < now.Meta().Revision {
		if err := d.storeJobs.Send(ctx, storejobs.Job{Kind: storejobs.Catalog, Region: c.Region}); err != nil {
			return err
		}
	}
	return d.storeJobs.Send(ctx, storejobs.Job{Kind: storejobs.WriteRecord, Region: c.Region, Host: state.RefOf(c)})
}

// stop is a delete's first step. The name stays taken until the stop is proven,
// since an old process may still have the database open, and until
// no recovery could bring the host back.
func (d driver) stop(ctx context.Context, c *claim.Claim) error {
	failpoint.Pause(ctx, "delete-begun", c.Name)
	stop, _, err := d.hosts.Prove(ctx, state.RefOf(c), c.TransitionFence())
	if err != nil {
		return err
	}
	failpoint.Pause(ctx, "delete-stopped", c.Name)
	for _, region := range c.Regions() {
		if err := d.storeJobs.Send(ctx, storejobs.Job{Kind: storejobs.Bury, Region: region, Host: state.RefOf(c)}); err != nil {
			return err
		}
	}
	failpoint.Pause(ctx, "delete-buried", c.Name)
	return commit.Do(ctx, d.cluster, state.Park{Host: state.RefOf(c), Stop: stop})
}

// restore gives up on any failure of the holder's own, since requests wait during
// a restore. On success, the commit of the new epoch ends the transition.
func (d driver) restore(ctx context.Context, c *claim.Claim) error {
	failpoint.Pause(ctx, "restoring", c.Name)
	node, err := d.hosts.Holder(ctx, state.RefOf(c))
	if err != nil {
		return err
	}
	// The commit must not cancel the rest of the holder's work.
	err = d.hosts.CarryOut(context.WithoutCancel(ctx), c, node.Holder())
	end := state.AbandonRestore{Host: state.RefOf(c), ID: c.TransitionFence().Owner}
	rollsBack := !c.Transition.(claim.Restoring).Build.IsZero()
	switch {
	case ctx.Err() != nil || unanswered(err):
		return err
	case rollsBack && fault.CodeOf(err) == fault.StoreUnavailable:
		// To give up would leave the host with no build that it may start.
		return err
	case err != nil:
		end.Why = err.Error()
	}
	return commit.Do(ctx, d.cluster, end)
}

func unanswered(err error) bool {
	return errors.Is(err, rpc.ErrNoAnswer) || fault.CodeOf(err) == fault.Stale || fault.CodeOf(err) == fault.NoQuorum
}
