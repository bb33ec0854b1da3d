package daemon

import (
	"context"
	"time"

	"torpor/cluster"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
	"torpor/internal/node/storejobs"
)

const tidyEvery = time.Minute

// tidy starts the removal of expired data, and of builds that no app names.
func (n *node) tidy(context.Context) error {
	if !n.keepsData() {
		return nil
	}
	n.every(tidyEvery, func(context.Context) {
		if n.hostData != nil {
			if err := n.hostData.Expire(); err != nil {
				n.log.Warn("could not remove expired data", "error", err)
			}
		}
		deployed := func(id string) bool {
			_, ok := n.cluster.State().HasContent(id)
			return ok
		}
		if _, err := n.builds.Sweep(deployed, n.clock.Now().Add(-storejobs.UploadGrace)); err != nil {
			n.log.Warn("could not remove unused builds", "error", err)
		}
	})
	n.spawn(n.sweepStore)
	n.spawn(func(ctx context.Context) {
		n.cluster.Watch(ctx, func(cluster.Changes) {
			if err := n.rememberStore(); err != nil {
				n.log.Warn("could not note the region's new store", "error", err)
			}
		})
	})
	return nil
}

// sweepStore removes what was too young, or was being uploaded, when a change of the catalog last swept the builds.
// The first of a region's nodes does it.
func (n *node) sweepStore(ctx context.Context) {
	for wait.Sleep(ctx, storejobs.UploadGrace) == nil {
		nodes := n.cluster.State().StoreNodes(n.dir.Region)
		if len(nodes) == 0 || nodes[0].ID != n.dir.ID {
			continue
		}
		// A node that trails the log would take the latest builds for unused.
		_, err := n.cluster.Sync(ctx)
		if err == nil {
			err = n.storeJobs.SweepBuilds(ctx)
		}
		if err != nil && ctx.Err() == nil {
			n.log.Warn("could not remove unused builds from the store", "error", err)
		}
	}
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
				if err := n.storeJobs.Fetch(ctx, id.Content()); err != nil && !id.IsZero() && ctx.Err() == nil {
					n.log.Warn("could not fetch a build ahead of its use", "app", app.Name, "error", err)
				}
			}
		})
	})
	return nil
}
