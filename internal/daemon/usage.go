package daemon

import (
	"context"
	"sync/atomic"
	"time"

	"torpor/internal/machine/failpoint"
	"torpor/internal/node/meter"
	"torpor/internal/serve/edge"
	"torpor/internal/storage/store"
)

// openMeter precedes the parts that count, so the meter closes after them and sends their last usage.
func (n *node) openMeter(context.Context) error {
	cfg := meter.Config{Cluster: n.cluster, Peers: n.peers, ID: n.dir.ID, Region: n.dir.Region, Unsent: n.dir.UnsentUsage(), Log: n.log, Metrics: n.metrics}
	if n.keepsData() {
		cfg.Store, cfg.Key, cfg.SureTime = n.store, n.key, n.clock.Now
		cfg.RemoteStore = func(region string) store.Store { return n.storeJobs.RemoteStore(region) }
	}
	n.meter = meter.New(cfg)
	n.spawn(n.meter.Run)
	return nil
}

func (n *node) edgeMeter() edge.Meter {
	count := func(name string) edge.Counter {
		if traffic := n.meter.Begin(name); traffic != nil {
			return traffic
		}
		return nil
	}
	if !failpoint.Active("counting-switch", "node") {
		return count
	}
	// A benchmark compares the same node with and without the counting, and must not pay for a failpoint in each request.
	var off atomic.Bool
	n.every(5*time.Millisecond, func(context.Context) { off.Store(failpoint.Active("no-counting", "node")) })
	return func(name string) edge.Counter {
		if off.Load() {
			return nil
		}
		return count(name)
	}
}
