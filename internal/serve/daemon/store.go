package daemon

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/custody"
	"torpor/internal/system/process"
	"torpor/internal/system/store"
)

const (
	// pressureEvery is how often the disk is looked at while no host stops.
	pressureEvery = time.Minute
	pressurePause = time.Second
)

// openStore refuses any store but the one that the region was founded with.
func (n *node) openStore(ctx context.Context) (err error) {
	region, known := n.cluster.State().Region(n.member.Region)
	url := cmp.Or(n.opts.store, store.DirURL(n.dir.Store()))
	if n.store, err = store.Open(ctx, url, store.Options{Create: !known, Metrics: n.metrics}); err != nil {
		return err
	}
	n.onClose(n.store.Close)
	if known {
		_, err = store.Identify(ctx, n.store, region.StoreID)
	}
	if err == nil {
		err = store.Check(ctx, n.store)
	}
	if err == nil && !known {
		err = n.foundStore(ctx)
	}
	if err != nil {
		return err
	}
	if n.opts.store == "" {
		n.log.Warn("the store is on this node's disk, so data survives crashes but not the loss of that disk; see --store")
	}
	if err := store.Unfenced(ctx, n.store, n.member.Enrollment); err != nil {
		return fault.New(fault.StoreUnavailable, "this node may not use its store: %w", err)
	}
	return nil
}

func (n *node) foundStore(ctx context.Context) error {
	// An id that follows from the cluster's lets a first start that crashed be repeated.
	region := state.Region{Name: n.member.Region, StoreID: fmt.Sprintf("%s-%s", n.cluster.State().Meta().ClusterID, n.member.Region)}
	if err := store.Found(ctx, n.store, region.StoreID); err != nil {
		return err
	}
	if err := store.Enroll(ctx, n.store, n.member.Enrollment); err != nil {
		return err
	}
	_, err := n.cluster.Propose(ctx, state.AddRegion{Region: region})
	return err
}

func (n *node) openCustody(context.Context) error {
	boot, err := process.BootID()
	if err != nil {
		return err
	}
	n.keeper, err = custody.NewKeeper(custody.Config{
		Cluster: n.cluster, Self: n.member.Holder(), Region: n.member.Region, Store: n.store,
		Hosts: n.dir.Hosts(), Aside: n.dir.Aside(), Scratch: n.dir.Scratch(), Boot: boot,
		Limits: n.opts.custody, Log: n.log, Metrics: n.metrics,
	})
	if err == nil {
		n.onClose(n.keeper.Close)
	}
	return err
}

// watchDisk first has each unclean stop settled, and then keeps the sleepers within the disk's limits.
func (n *node) watchDisk(context.Context) error {
	surveyed := false
	n.every(pressurePause, func(ctx context.Context) {
		if !surveyed {
			surveyed = true
			// Asking for its status gives such a host an actor, which sets about it.
			n.keeper.Survey(ctx, func(c *claim.Claim) { _, _ = n.tree.Hosts.Status(ctx, c) })
		}
		n.mend(ctx)
		n.keeper.Relieve(ctx, func(ref state.HostRef) error { return n.evictSleeper(ctx, ref) })
		select {
		case <-n.keeper.Attention():
		case <-time.After(pressureEvery):
		case <-ctx.Done():
		}
	})
	return nil
}

// mend restarts the hosts whose stored copy is damaged, since their wake uploads it anew.
func (n *node) mend(ctx context.Context) {
	for _, ref := range n.keeper.Damaged() {
		if c, err := n.cluster.State().Find(ref); err == nil {
			_ = n.tree.Hosts.Tell(ctx, c, lifecycle.Asked{Goal: lifecycle.Restart}) // a fenced or stopped host mends when it next wakes
		}
	}
}

func (n *node) evictSleeper(ctx context.Context, ref state.HostRef) error {
	c, err := n.cluster.State().Find(ref)
	if err == nil {
		err = n.tree.Hosts.Evict(ctx, c, true, false)
	}
	if err == nil {
		n.log.Info("host evicted to free the disk", "host", ref.Name)
	}
	return err
}
