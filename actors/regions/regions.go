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

type driver struct {
	cluster   *cluster.Node
	storeJobs *storejobs.Runner
	sureTime  func() time.Time
	// expirers has one for each region, by name.
	expirers map[string]*expirer
}

// Spawn starts the actor, which runs until ctx ends, and returns the function that tells it of changes.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, storeJobs *storejobs.Runner, sureTime func() time.Time) func() {
	ref := supervise.SpawnWorker(ctx, supervisor, "regions", driver{cluster: node, storeJobs: storeJobs, sureTime: sureTime, expirers: map[string]*expirer{}}.due)
	return func() { ref.Send(supervise.Nudge) }
}

func (d driver) due() (jobs []supervise.Job) {
	now := d.cluster.State()
	for region := range now.Regions() {
		if len(now.StoreNodes(region.Name)) == 0 {
			delete(d.expirers, region.Name)
			continue
		}
		if d.expirers[region.Name] == nil {
			d.expirers[region.Name] = &expirer{driver: d, erased: map[string]bool{}}
		}
		add := func(what string, do func(context.Context, state.Region) error) {
			jobs = append(jobs, supervise.Job{Key: what + " " + region.Name, Do: func(ctx context.Context) error { return do(ctx, region) }})
		}
		add("expire deleted hosts in", d.expirers[region.Name].expire)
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
