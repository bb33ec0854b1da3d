package daemon

import (
	"context"
	"sync"
	"time"

	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/steward"
)

const (
	tidyEvery = time.Minute
	// pressureEvery is how often the disk is looked at while no host stops.
	pressureEvery = time.Minute
	pressurePause = time.Second
)

// tidy starts the removal of expired data, and of builds that no app names.
func (n *node) tidy(context.Context) error {
	if !n.keepsData() {
		return nil
	}
	n.every(tidyEvery, func(context.Context) {
		if n.keeper != nil {
			if err := n.keeper.Expire(); err != nil {
				n.log.Warn("could not remove expired data", "error", err)
			}
		}
		deployed := func(id string) bool {
			_, ok := n.cluster.State().HasFolder(id)
			return ok
		}
		if _, err := n.builds.Sweep(deployed, time.Now().Add(-steward.UploadGrace)); err != nil {
			n.log.Warn("could not remove unused builds", "error", err)
		}
	})
	n.spawn(func(ctx context.Context) {
		n.cluster.Watch(ctx, func(cluster.Changes) {
			if err := n.rememberStore(); err != nil {
				n.log.Warn("could not note the region's new store", "error", err)
			}
		})
	})
	return nil
}

// prefetch brings a worker every build that it may be asked to start. A wake fetches one that this has missed.
func (n *node) prefetch(context.Context) error {
	if !n.is(state.Worker) {
		return nil
	}
	n.spawn(func(ctx context.Context) {
		n.cluster.Watch(ctx, func(changes cluster.Changes) {
			if !changes.All && len(changes.Apps) == 0 {
				return
			}
			for app := range n.cluster.State().Apps() {
				if !changes.All && !changes.Apps[app.Name] {
					continue
				}
				id := app.Build
				if app.Rollout.Active() {
					id = app.Rollout.Build
				}
				if app.Beta.Live() && !app.Rollout.Active() {
					id = app.Beta.Build
				}
				if err := n.steward.Fetch(ctx, id); err != nil && id != "" && ctx.Err() == nil {
					n.log.Warn("could not fetch a build ahead of its use", "app", app.Name, "error", err)
				}
			}
		})
	})
	return nil
}

// watchDisk has each unclean stop settled, at the start and after each node
// fence, and keeps the sleepers within the disk's limits.
func (n *node) watchDisk(context.Context) error {
	if !n.is(state.Worker) {
		return nil
	}
	due := true
	n.every(pressurePause, func(ctx context.Context) {
		if due && !n.tenure.Current().Ended() {
			due = false
			settle := func(c *claim.Claim) { _ = n.tree.Local.Settle(ctx, c) } // the host's actor keeps trying
			if err := n.keeper.Survey(ctx, settle); err != nil {
				n.log.Warn("could not clear away the folders of hosts that are gone", "error", err)
			}
		}
		n.mend(ctx)
		n.keeper.Relieve(ctx, func(ref state.HostRef, limit string) error { return n.evictSleeper(ctx, ref, limit) })
		select {
		case <-n.keeper.Attention():
		case <-n.resurvey:
			due = true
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
			_ = n.tree.Local.Tell(ctx, c, lifecycle.Asked{Goal: lifecycle.Restart}) // a fenced or stopped host mends when it next wakes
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

// every runs chore now, and again after each pause, until the node closes.
func (n *node) every(pause time.Duration, chore func(context.Context)) {
	n.spawn(func(ctx context.Context) {
		for ctx.Err() == nil {
			chore(ctx)
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	})
}

// spawn runs work until the node closes, or until stop is called.
func (n *node) spawn(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	n.onClose(func() error {
		stop()
		return nil
	})
	return stop
}
