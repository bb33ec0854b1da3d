package daemon

import (
	"context"
	"net/url"
	"time"

	"torpor/actors/host"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/node/hostdata"
)

const (
	// pressureEvery is how often the disk is looked at while no host stops.
	pressureEvery = time.Minute
	pressurePause = time.Second
)

// watchDisk has each unclean stop cleaned up, at the start and after each node
// fence, and keeps the sleepers within the disk's limits. It also tends standbys, and lets old points expire.
func (n *node) watchDisk(context.Context) error {
	if !n.is(state.Worker) {
		return nil
	}
	n.spawn(func(ctx context.Context) { n.cluster.Watch(ctx, n.hostData.Notice) })
	n.every(hostdata.UpkeepEvery, n.hostData.Upkeep)
	due := true
	n.every(pressurePause, func(ctx context.Context) {
		if due && !n.guard.Current().Ended() {
			due = false
			cleanUp := func(c *claim.Claim) { _ = n.tree.Local.CleanUp(ctx, c) } // the host's actor keeps trying
			if err := n.hostData.Survey(ctx, cleanUp); err != nil {
				n.log.Warn("could not clear away the folders of hosts that are gone", "error", err)
			}
		}
		n.repairDamaged(ctx)
		n.hostData.Relieve(ctx, func(ref state.HostRef, limit string) error { return n.evictSleeper(ctx, ref, limit) })
		select {
		case <-n.hostData.Attention():
		case <-n.resurvey:
			due = true
		case <-time.After(pressureEvery):
		case <-ctx.Done():
		}
	})
	return nil
}

// repairDamaged restarts the hosts whose stored copy is damaged, since their wake uploads it anew.
func (n *node) repairDamaged(ctx context.Context) {
	for _, ref := range n.hostData.Damaged() {
		if c, err := n.cluster.State().Find(ref); err == nil {
			_ = n.tree.Local.Tell(ctx, c, host.Request{Asked: lifecycle.Asked{Goal: lifecycle.Restart}}) // a fenced or stopped host mends when it next wakes
		}
	}
}

func (n *node) evictSleeper(ctx context.Context, ref state.HostRef, limit string) error {
	c, err := n.cluster.State().Find(ref)
	if err == nil {
		err = n.tree.Local.Evict(ctx, c, true, false)
	}
	if err == nil {
		n.log.Info("host evicted to free the disk", "host", ref.Name, "limit", limit)
	}
	return err
}

// storeFolder returns the folder of the node's store, or "" if that is a bucket.
func (n *node) storeFolder() string {
	place, err := url.Parse(n.storeURL())
	if err != nil || place.Scheme != "file" {
		return ""
	}
	return place.Path
}
