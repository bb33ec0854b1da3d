// Package regions keeps the regions' stores in step with the cluster, on the
// leader: their catalogs, their migrations, and the end of deleted hosts' data.
package regions

import (
	"context"
	"time"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/supervise"
	"torpor/cluster"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
	"torpor/internal/node/storejobs"
)

const expireEvery = time.Minute

type driver struct {
	cluster   *cluster.Node
	storeJobs *storejobs.Runner
}

// Spawn starts the actor, which runs until ctx ends, and returns the function that tells it of changes.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, storeJobs *storejobs.Runner) func(cluster.Changes) {
	ref := supervise.SpawnWorker(ctx, supervisor, "regions", driver{cluster: node, storeJobs: storeJobs}.due)
	return func(cluster.Changes) { ref.Send(supervise.Nudge) }
}

func (d driver) due() (jobs []supervise.Job) {
	now := d.cluster.State()
	for region := range now.Regions() {
		if len(now.StoreNodes(region.Name)) == 0 {
			continue
		}
		add := func(what string, do func(context.Context, state.Region) error) {
			jobs = append(jobs, supervise.Job{Key: what + " " + region.Name, Do: func(ctx context.Context) error { return do(ctx, region) }})
		}
		add("expire deleted hosts in", d.expire)
		if region.Cataloged < now.Meta().Revision {
			add("catalog", d.catalog)
		}
		if region.Migration.Phase != "" {
			add("migrate", d.migrate)
		}
	}
	return jobs
}

func (d driver) catalog(ctx context.Context, region state.Region) error {
	revision := d.cluster.State().Meta().Revision
	if err := d.storeJobs.Send(ctx, storejobs.Job{Kind: storejobs.Catalog, Region: region.Name}); err != nil {
		return err
	}
	return commit.Do(ctx, d.cluster, state.NoteCatalog{Region: region.Name, Revision: revision})
}

func (d driver) expire(ctx context.Context, region state.Region) error {
	for remains := range d.cluster.State().Remains() {
		if remains.Region != region.Name || time.Now().Before(remains.Until) {
			continue
		}
		if err := d.storeJobs.Send(ctx, storejobs.Job{Kind: storejobs.Expire, Region: region.Name, Host: remains.Host}); err != nil {
			return err
		}
		if _, err := d.cluster.Propose(ctx, state.Forget{Incarnation: remains.Host.Incarnation}); err != nil {
			return err
		}
	}
	return wait.Sleep(ctx, expireEvery)
}
