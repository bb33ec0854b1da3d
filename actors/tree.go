// Package actors is a node's supervision tree.
//
//	host supervisor     one actor per active host, spawned on demand
//	claims supervisor   the claim driver, while this node leads
//	rollout supervisor  one scheduler per app with a deploy under way, while this node leads
//
// A supervisor restarts an actor that panics, and no other.
package actors

import (
	"context"
	"sync"

	"torpor/actors/claims"
	"torpor/actors/host"
	"torpor/actors/internal/supervise"
	"torpor/actors/rollout"
	"torpor/cluster"
	"torpor/internal/system/custody"
)

// Tree is a node's running actors.
type Tree struct {
	// Hosts reaches the host actors.
	Hosts *host.Directory

	node      *cluster.Node
	keeper    *custody.Keeper
	claims    *supervise.Supervisor
	rollouts  *supervise.Supervisor
	stop      context.CancelFunc
	following sync.WaitGroup

	// While this node leads, leaders holds what tells the leader's actors of changes.
	leaders  []func(cluster.Changes)
	stepDown context.CancelFunc
}

// Start plants the tree, and keeps it in step with the replicated state.
func Start(cfg host.Config) *Tree {
	system := supervise.NewSystem(cfg.Log, cfg.Metrics)
	ctx, stop := context.WithCancel(context.Background())
	t := &Tree{
		Hosts:    host.NewDirectory(system.Supervisor("host"), cfg),
		claims:   system.Supervisor("claims"),
		rollouts: system.Supervisor("rollout"),
		node:     cfg.Cluster, keeper: cfg.Keeper, stop: stop,
	}
	t.following.Go(func() { t.node.Watch(ctx, func(changes cluster.Changes) { t.follow(ctx, changes) }) })
	return t
}

func (t *Tree) follow(ctx context.Context, changes cluster.Changes) {
	t.Hosts.Notice(changes)
	switch leading := t.node.Leading(); {
	case leading && t.leaders == nil:
		ctx, t.stepDown = context.WithCancel(ctx)
		t.leaders = []func(cluster.Changes){
			claims.Spawn(ctx, t.claims, t.node, t.Hosts, t.keeper),
			rollout.Spawn(ctx, t.rollouts, t.node, t.Hosts),
		}
	case !leading && t.leaders != nil:
		t.stepDown()
		t.leaders = nil
	}
	for _, tell := range t.leaders {
		tell(changes)
	}
}

// Stop ends the leader's actors, and then stops every host with evidence.
func (t *Tree) Stop(ctx context.Context) error {
	t.stop()
	t.following.Wait()
	return t.Hosts.Close(ctx)
}
