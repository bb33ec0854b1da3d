package host

import (
	"context"
	"slices"
	"sync"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

// describeTimeout is how long a report waits for a node.
const describeTimeout = 3 * time.Second

// gather asks every node that may run hosts. It also names those that did not answer.
func gather[T any](ctx context.Context, r *Router, ask func(context.Context, state.Node) ([]T, error)) (all []T, silent []string) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	s := r.cluster.State()
	nodes := slices.DeleteFunc(slices.Collect(s.Nodes()), func(n state.Node) bool {
		return s.HostCountOn(n.Name) == 0 || n.Fence.Phase == state.Verified
	})
	found, failures := make([][]T, len(nodes)), make([]error, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			ctx, cancel := r.whileLively(ctx, node)
			defer cancel()
			found[i], failures[i] = ask(ctx, node)
		})
	}
	asking.Wait()
	for i, node := range nodes {
		if failures[i] != nil {
			silent = append(silent, node.Name)
		}
	}
	return slices.Concat(found...), silent
}

type runningAsk struct{ App string }

type runningHosts struct{ Hosts []RunningHost }

// RunningHost is a host that has processes.
type RunningHost struct {
	Host state.HostRef
	// Build is the id of what it has started. It is empty while the host stops.
	Build string
	Awake bool
	Saved claim.Position
}

// Running returns an app's hosts that have processes, on every node. It also
// names the nodes that may run some and did not answer.
func (r *Router) Running(ctx context.Context, app string) (hosts []RunningHost, silent []string) {
	return gather(ctx, r, func(ctx context.Context, node state.Node) ([]RunningHost, error) {
		answer, err := runningCall.Call(ctx, r.peers, node.ID, runningAsk{App: app})
		return answer.Hosts, err
	})
}

// running returns the builds of an app's waking, awake and stopping hosts. A host
// that is not listed starts what the state held at the call, or newer.
func (d *Directory) running(ctx context.Context, app string) ([]RunningHost, error) {
	var running []RunningHost
	for _, c := range d.active() {
		if c.app != app {
			continue
		}
		held := d.hold(c.ref, c.app)
		status, err := d.inspect(ctx, held)
		d.release(held)
		if err != nil {
			return nil, err
		}
		claimed, err := d.cfg.Cluster.State().Find(c.ref)
		if err == nil && (status.Running != "" || status.State == string(lifecycle.Stopping)) {
			running = append(running, RunningHost{Host: c.ref, Build: status.Running, Awake: status.serving != nil, Saved: d.cfg.Keeper.Saved(claimed)})
		}
	}
	return running, nil
}
