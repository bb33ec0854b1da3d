package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/lease"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
	"torpor/internal/node/storejobs"
	"torpor/internal/serve/wire"
)

const storeProbeTimeout = 3 * time.Second

// Nodes implements api.Backend.
func (s *Service) Nodes(ctx context.Context) (list wire.NodeList, _ error) {
	answers, quorum := s.checkQuorum(ctx)
	now, voters, up := s.Cluster.State(), 0, 0
	for node := range now.Nodes() {
		view := s.memberView(now, node)
		if !quorum {
			view = withAnswer(view, node, answers[node.ID])
		}
		list.Nodes = append(list.Nodes, view)
		if view.Voter {
			voters++
		}
		if view.Voter && now.IsUp(node) {
			up++
		}
	}
	for _, loss := range now.NodeLosses() {
		list.Losses = append(list.Losses, lossView(loss))
	}
	warn := func(format string, args ...any) { list.Warnings = append(list.Warnings, fmt.Sprintf(format, args...)) }
	switch {
	case !quorum:
		list.NoQuorum = noQuorumView(list.Nodes)
		warn("there is no quorum, so the counts are as of when it was lost. %s", list.NoQuorum.Advice)
	case voters == 2:
		warn("two control nodes tolerate no loss: both must be up for any change; add a third")
	case voters > 2 && up == voters/2+1:
		warn("%d of %d control nodes are up, so the loss of one more ends the quorum", up, voters)
	}
	return list, nil
}

func (s *Service) memberView(now *state.State, node state.Node) wire.Member {
	view := wire.Member{
		Name: node.Name, Region: node.Region, Roles: node.Roles, Enrollment: node.Enrollment, State: memberState(now, node),
		Leader: node.ID == s.Cluster.Leader(), Voter: slices.Contains(s.Cluster.Voters(), node.ID),
		Address: node.Profile.Address, Listen: node.Profile.Listen, Version: node.Profile.Version,
		Hosts: now.HostCountOn(node.Name), Capacity: node.Profile.Capacity, Draining: node.Draining, StoreDown: node.Pulse.StoreDown,
		Standbys: now.StandbyCountOn(node),
	}
	if node.Fence.Reason != state.ShutDown {
		view.Reason = string(node.Fence.Reason)
	}
	if node.Fence.Phase == "" && node.Pulse.Renewals > 0 {
		age := time.Duration(now.Meta().Ticks-node.Pulse.Tick) * lease.Tick
		view.Full, view.Lease = node.Pulse.Full, &wire.Lease{Renewals: node.Pulse.Renewals, AgeSeconds: age.Seconds(), TermSeconds: lease.Raft.Seconds()}
	}
	if node.Name == s.Self.Name && now.NodeCount() == 1 {
		view.StoreDown = s.loneStoreDown(node)
	}
	if node.Name == s.Self.Name && s.Local != nil {
		view.Awake = s.Local.Usage().Awake
	} else if node.Fence.Phase == "" {
		view.Awake = node.Pulse.Awake
	}
	return view
}

// loneStoreDown speaks for the only node of a cluster, which sends no renewals. Such a node has no
// witness lease either, so with all its hosts asleep only a probe would notice that the store is back.
func (s *Service) loneStoreDown(self state.Node) bool {
	down := s.StoreDown()
	if down {
		s.storeProbes.Start(func() (struct{}, error) {
			ctx, cancel := context.WithTimeout(context.Background(), storeProbeTimeout)
			defer cancel()
			return struct{}{}, s.StoreJobs.SendTo(ctx, self, storejobs.Job{Kind: storejobs.Probe})
		})
	}
	return down
}

func memberState(now *state.State, node state.Node) string {
	switch {
	case node.Fence.Reason == state.ShutDown:
		return "stopped"
	case node.Fence.Phase == state.Verified:
		return "fenced"
	case node.Fence.Phase == state.Committed:
		return "fencing"
	case !node.Active:
		return "joining"
	case !now.IsUp(node):
		return "silent"
	case node.Leaving:
		return "leaving"
	case node.Draining && now.HostCountOn(node.Name) > 0:
		return "draining"
	case node.Draining:
		return "drained"
	}
	return "up"
}

// changeNode commits a change to a node, and waits for done.
func (s *Service) changeNode(ctx context.Context, name string, change func(state.Node) state.Command, done func(was, is state.Node, now *state.State) bool) (wire.Member, error) {
	was, err := s.Cluster.State().FindNode(name)
	if err != nil {
		return wire.Member{}, err
	}
	if _, err := s.Cluster.Propose(ctx, change(was)); err != nil {
		return wire.Member{}, err
	}
	after, err := s.Cluster.Await(ctx, func(now *state.State) bool {
		is, member := now.Node(name)
		return !member || done(was, is, now)
	})
	if err != nil {
		return wire.Member{}, fault.New(fault.Timeout, "timed out waiting for node %s; the operation continues; see: torpor node list", name)
	}
	is, err := after.FindNode(name)
	return s.memberView(after, is), err
}

// Drain implements api.Backend.
func (s *Service) Drain(ctx context.Context, name string, detach bool) (wire.Member, error) {
	view, err := s.changeNode(ctx, name, func(state.Node) state.Command { return state.SetDraining{Node: name, Draining: true} },
		func(_, is state.Node, now *state.State) bool {
			return detach || !is.Draining || now.HostCountOn(name) == 0
		})
	if err == nil && !view.Draining {
		err = fault.New(fault.Conflict, "the drain of %s was called off", name)
	}
	return view, err
}

// Undrain implements api.Backend.
func (s *Service) Undrain(ctx context.Context, name string) (wire.Member, error) {
	return s.changeNode(ctx, name, func(state.Node) state.Command { return state.SetDraining{Node: name} },
		func(_, _ state.Node, _ *state.State) bool { return true })
}

// FenceNode implements api.Backend.
func (s *Service) FenceNode(ctx context.Context, name string, detach bool) (wire.Member, error) {
	return s.changeNode(ctx, name, func(node state.Node) state.Command {
		return state.FenceNode{Node: node.Holder(), Reason: state.ByOperator}
	},
		func(was, is state.Node, _ *state.State) bool {
			return detach || is.Fence.Phase == state.Verified || is.Enrollment != was.Enrollment
		})
}

// RemoveNode implements api.Backend.
func (s *Service) RemoveNode(ctx context.Context, name string) error {
	node, err := s.Cluster.State().FindNode(name)
	if err != nil {
		return err
	}
	if err := s.keepsQuorum(node); err != nil {
		return err
	}
	if _, err := s.Cluster.Propose(ctx, state.RemoveNode{Name: node.Name, ID: node.ID}); err != nil || name == s.Self.Name {
		return err
	}
	// A change of Raft's own members is no change of the state, so it wakes no waiter.
	for s.Cluster.InRaft(node.ID) && ctx.Err() == nil {
		_ = wait.Sleep(ctx, 10*time.Millisecond) // the loop ends with ctx
	}
	return ctx.Err()
}

// keepsQuorum refuses the removal of a voter that the others need.
func (s *Service) keepsQuorum(leaving state.Node) error {
	now, left, up := s.Cluster.State(), 0, 0
	for _, id := range s.Cluster.Voters() {
		if node, member := now.NodeByID(id); member && id != leaving.ID {
			left++
			if now.IsUp(node) {
				up++
			}
		}
	}
	if left > 0 && up <= left/2 {
		return fault.New(fault.Conflict, "without %s only %d of %d control nodes would be up, which is no quorum; remove those that are down first", leaving.Name, up, left)
	}
	return nil
}
