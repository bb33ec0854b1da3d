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
	"torpor/internal/node/storejobs"
)

const expireEvery = time.Minute

type keeper struct {
	cluster *cluster.Node
	steward *storejobs.Runner
}

// Spawn starts the actor, which runs until ctx ends, and returns the function that tells it of changes.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, stewards *storejobs.Runner) func(cluster.Changes) {
	ref := supervise.SpawnWorker(ctx, supervisor, "regions", keeper{cluster: node, steward: stewards}.due)
	return func(cluster.Changes) { ref.Send(supervise.Nudge) }
}

func (k keeper) due() (jobs []supervise.Job) {
	now := k.cluster.State()
	for region := range now.Regions() {
		if len(now.StoreNodes(region.Name)) == 0 {
			continue
		}
		add := func(what string, do func(context.Context, state.Region) error) {
			jobs = append(jobs, supervise.Job{Key: what + " " + region.Name, Do: func(ctx context.Context) error { return do(ctx, region) }})
		}
		add("expire deleted hosts in", k.expire)
		if region.Cataloged < now.Meta().Revision {
			add("catalog", k.catalog)
		}
		if region.Migration.Phase != "" {
			add("migrate", k.migrate)
		}
	}
	return jobs
}

func (k keeper) catalog(ctx context.Context, region state.Region) error {
	revision := k.cluster.State().Meta().Revision
	if err := k.steward.Send(ctx, storejobs.Job{Kind: storejobs.Catalog, Region: region.Name}); err != nil {
		return err
	}
	return commit.Do(ctx, k.cluster, state.NoteCatalog{Region: region.Name, Revision: revision})
}

func (k keeper) expire(ctx context.Context, region state.Region) error {
	for remains := range k.cluster.State().Remains() {
		if remains.Region != region.Name || time.Now().Before(remains.Until) {
			continue
		}
		if err := k.steward.Send(ctx, storejobs.Job{Kind: storejobs.Expire, Region: region.Name, Host: remains.Host}); err != nil {
			return err
		}
		if _, err := k.cluster.Propose(ctx, state.Forget{Incarnation: remains.Host.Incarnation}); err != nil {
			return err
		}
	}
	return supervise.Sleep(ctx, expireEvery)
}
