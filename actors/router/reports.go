package router

import (
	"context"
	"slices"
	"sync"
	"time"

	"torpor/actors/host"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/network/rpc"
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
			ctx, cancel := r.whileUp(ctx, node)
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

// Running returns an app's hosts that have processes, on every node. It also
// names the nodes that may run some and did not answer.
func (r *Router) Running(ctx context.Context, app string) (hosts []host.RunningHost, silent []string) {
	return gather(ctx, r, func(ctx context.Context, node state.Node) ([]host.RunningHost, error) {
		answer, err := runningCall.Call(ctx, r.peers, node.ID, runningAsk{App: app})
		return answer.Hosts, err
	})
}

// Census asks every node, and also names those that did not answer. It wakes nothing.
func (r *Router) Census(ctx context.Context) (all host.Census, silent []string) {
	parts, silent := gather(ctx, r, func(ctx context.Context, node state.Node) ([]host.Census, error) {
		part, err := censusCall.Call(ctx, r.peers, node.ID, rpc.Nothing{})
		return []host.Census{part}, err
	})
	for _, part := range parts {
		all.Hosts, all.Wakes = append(all.Hosts, part.Hosts...), append(all.Wakes, part.Wakes...)
	}
	return all, silent
}

// Unreachable is the state of a host whose node does not answer.
const Unreachable = "unreachable"

// Describe reports on hosts without waking any, with one call to each node.
func (r *Router) Describe(ctx context.Context, claims ...*claim.Claim) []host.Description {
	s := r.cluster.State()
	all, byNode := make([]host.Description, len(claims)), map[string][]int{}
	for i, c := range claims {
		all[i] = host.Description{State: Unreachable, Uncertain: true, Data: host.DataStatus{Position: c.Source}}
		node, _ := s.Node(c.Holder.Node)
		if _, lost := s.Loss(c); lost {
			denial, _ := s.Denial(c)
			status := lifecycle.Describe(lifecycle.Record{Proof: lifecycle.NodeFenced}, lifecycle.Plan{Denial: denial})
			all[i] = host.Description{State: status.State, Reason: status.Reason, Data: host.DataStatus{Position: c.Source, Healthy: true}}
		} else if s.IsUp(node) || r.isLocal(c) {
			byNode[node.ID] = append(byNode[node.ID], i)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for id, places := range byNode {
		asking.Go(func() {
			var ask describeAsk
			for _, i := range places {
				ask.Hosts = append(ask.Hosts, state.RefOf(claims[i]))
			}
			if answer, err := describeCall.Call(ctx, r.peers, id, ask); err == nil && len(answer.Hosts) == len(places) {
				for k, i := range places {
					all[i] = answer.Hosts[k]
				}
			}
		})
	}
	asking.Wait()
	return all
}

// Examine returns the awake hosts that have symptoms, and the nodes that did not answer. It wakes nothing.
func (r *Router) Examine(ctx context.Context, age time.Duration) (hosts []host.Symptoms, silent []string) {
	return gather(ctx, r, func(ctx context.Context, node state.Node) ([]host.Symptoms, error) {
		answer, err := examineCall.Call(ctx, r.peers, node.ID, examineAsk{Age: age})
		return answer.Hosts, err
	})
}
