package claims

import (
	"context"
	"fmt"
	"iter"

	"golang.org/x/sync/errgroup"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/supervise"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
)

// relocations is how many hosts leave one node at once.
const relocations = 16

func (d driver) handOver(ctx context.Context, c *claim.Claim) error {
	stop, _, err := d.hosts.Prove(ctx, state.RefOf(c), c.TransitionFence())
	if err != nil {
		return err
	}
	return commit.Do(ctx, d.cluster, state.HandOver{Host: state.RefOf(c), Stop: stop})
}

// dueRelocations covers the hosts that leave a node before anyone asks for
// them: all hosts of a draining node, and the always-on hosts of a node that is leaving or fenced.
func (d driver) dueRelocations() []supervise.Job {
	var jobs []supervise.Job
	// Each node has its own job, so that a host which is slow to stop delays no other node's hosts.
	relocateAlwaysOn := func(node string) {
		jobs = append(jobs, supervise.Job{Key: fmt.Sprintf("relocate the always-on hosts of %q", node), Do: func(ctx context.Context) error { return d.relocateAlwaysOn(ctx, node) }})
	}
	now := d.cluster.State()
	for node := range now.Nodes() {
		if _, replaceable := now.Replacement(node); !replaceable || now.HostCountOn(node.Name) == 0 {
			continue
		}
		if node.Leaving || node.Fence.Phase == state.Verified {
			relocateAlwaysOn(node.Name)
		}
		if node.Draining {
			jobs = append(jobs, supervise.Job{Key: "drain " + node.Name, Do: func(ctx context.Context) error { return d.drain(ctx, node.Name) }})
		}
	}
	if now.HostCountOn("") > 0 {
		relocateAlwaysOn("")
	}
	return jobs
}

func (d driver) drain(ctx context.Context, node string) error {
	return d.relocate(ctx, d.cluster.State().Claims(""), func(now *state.State, c *claim.Claim) bool {
		holder, _ := now.Node(node)
		return c.Holder.Node == node && holder.Draining
	})
}

func (d driver) relocateAlwaysOn(ctx context.Context, node string) error {
	return d.relocate(ctx, d.cluster.State().AlwaysOn(), func(now *state.State, c *claim.Claim) bool {
		denial, _ := now.Denial(c)
		return c.Holder.Node == node && denial == ""
	})
}

// relocate finds new holders for the claims that picks selects, and then pauses: what is
// left is busy, or has nowhere to go.
func (d driver) relocate(ctx context.Context, claims iter.Seq[*claim.Claim], picks func(*state.State, *claim.Claim) bool) error {
	var group errgroup.Group
	group.SetLimit(relocations)
	for old := range claims {
		now := d.cluster.State()
		c, err := now.Find(state.RefOf(old))
		if err != nil || ctx.Err() != nil {
			continue
		}
		if picks(now, c) && now.Wanting(c) && now.Placeable(c) {
			group.Go(func() error { return d.relocateOne(ctx, c) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return supervise.Rest(ctx)
}

// relocateOne wakes a host on its new node if it was awake on the old one.
func (d driver) relocateOne(ctx context.Context, c *claim.Claim) error {
	ref, ran := state.RefOf(c), !d.hosts.Describe(ctx, c)[0].Running.IsZero()
	if holder, _ := d.cluster.State().Node(c.Holder.Node); ran && holder.Draining && !holder.Leaving {
		d.copyAhead(ctx, ref)
	}
	if err := commit.Do(ctx, d.cluster, state.Want{Host: ref, ID: ident.New()}); err != nil {
		return err
	}
	if _, err := d.hosts.Holder(ctx, ref); err != nil || !ran {
		return err
	}
	return d.hosts.Ask(ctx, ref, lifecycle.Asked{Goal: lifecycle.Wake}, true)
}

// copyAhead gives a host a standby, which is then preferred as its next holder, and has that fetch
// the data while the host still serves. If any of this fails, only the pause is longer.
func (d driver) copyAhead(ctx context.Context, ref state.HostRef) {
	now, err := d.cluster.Propose(ctx, state.SetStandby{Host: ref, Wanted: true})
	if err != nil {
		return
	}
	c, err := now.Find(ref)
	if err != nil {
		return
	}
	if node, usable := now.Standby(c); usable {
		_ = d.hosts.CopyAhead(ctx, c, node)
	}
}
