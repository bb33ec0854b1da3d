// Package actors is a node's supervision tree.
//
//	host        one actor per active host, spawned on demand, on a worker
//	router      no actor: finds a host's holder and calls it, on every node
//	claims      the drivers of transitions, duties and relocations
//	operations  the queue, the watchdog and maintenance
//	schedules   the clock of [[schedule]]
//	rollout     one scheduler per app with a build on its way to, or from, a host
//	nodes       the monitor of leases and node fences
//	regions     the driver of the stores' catalogs and migrations
//
// All but host and router run only while this node leads. A supervisor
// restarts an actor that panics, and no other.
package actors

import (
	"context"
	"sync"
	"time"

	"torpor/actors/claims"
	"torpor/actors/host"
	"torpor/actors/internal/supervise"
	"torpor/actors/nodes"
	"torpor/actors/operations"
	"torpor/actors/regions"
	"torpor/actors/rollout"
	"torpor/actors/router"
	"torpor/actors/schedules"
	"torpor/cluster"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

// Tree is a node's running actors.
type Tree struct {
	// Hosts reaches the host actors of every node.
	Hosts *router.Router
	// Local has this node's own host actors, and is nil unless the node is a worker.
	Local *host.Registry

	cfg       host.Config
	spawn     func(context.Context) []func()
	stop      context.CancelFunc
	following sync.WaitGroup

	// While this node leads, leaders has the functions that tell that term's actors of changes.
	term     uint64
	leaders  []func()
	stepDown context.CancelFunc
}

// Start spawns the tree, and keeps it in step with the replicated state. With no launcher the node runs no hosts.
// sureTime gives the time by which a leader deletes what has grown old.
func Start(cfg host.Config, peers *rpc.Exchange, m *mesh.Mesh, sureTime func() time.Time) *Tree {
	system := supervise.NewSystem(cfg.Log, cfg.Metrics)
	t := &Tree{cfg: cfg, stepDown: func() {}}
	if cfg.Launcher != nil {
		t.Local = host.NewRegistry(system.Supervisor("host"), cfg)
	}
	t.Hosts = router.New(cfg.Cluster, peers, m, cfg.Limiter, t.Local)
	ofClaims, ofRollouts, ofNodes, ofRegions := system.Supervisor("claims"), system.Supervisor("rollout"), system.Supervisor("nodes"), system.Supervisor("regions")
	ofOperations, ofSchedules := system.Supervisor("operations"), system.Supervisor("schedules")
	t.spawn = func(ctx context.Context) []func() {
		return []func(){
			claims.Spawn(ctx, ofClaims, cfg.Cluster, t.Hosts, cfg.StoreJobs),
			rollout.Spawn(ctx, ofRollouts, cfg.Cluster, t.Hosts, sureTime),
			operations.Spawn(ctx, ofOperations, cfg.Cluster, t.Hosts),
			schedules.Spawn(ctx, ofSchedules, cfg.Cluster, t.Hosts, cfg.Log),
			nodes.Spawn(ctx, ofNodes, cfg.Cluster, cfg.StoreJobs, cfg.Log),
			regions.Spawn(ctx, ofRegions, cfg.Cluster, cfg.StoreJobs, sureTime),
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	t.stop = stop
	t.following.Go(func() { cfg.Cluster.Watch(ctx, func(changes cluster.Changes) { t.follow(ctx, changes) }) })
	return t
}

func (t *Tree) follow(ctx context.Context, changes cluster.Changes) {
	if t.Local != nil {
		t.Local.Notice(changes)
	}
	if term := t.cfg.Cluster.Term(); term != t.term {
		t.stepDown()
		t.term, t.leaders = term, nil
		if term > 0 {
			ctx, t.stepDown = context.WithCancel(ctx)
			t.leaders = t.spawn(ctx)
		}
	}
	for _, tell := range t.leaders {
		tell()
	}
}

// StopHosts stops every host of this node with evidence, and lets none wake again.
func (t *Tree) StopHosts(ctx context.Context) error {
	if t.Local == nil {
		return nil
	}
	return t.Local.Close(ctx)
}

// Stop ends the leader's actors.
func (t *Tree) Stop() {
	t.stop()
	t.following.Wait()
}
