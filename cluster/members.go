package cluster

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"torpor/internal/core/state"
)

func (n *Node) servers() []raft.Server { return n.raft.GetConfiguration().Configuration().Servers }

// Voters returns the ids of the members that vote.
func (n *Node) Voters() (ids []string) {
	for _, server := range n.servers() {
		if server.Suffrage == raft.Voter {
			ids = append(ids, string(server.ID))
		}
	}
	return ids
}

// InRaft reports whether Raft itself counts a node among its members.
func (n *Node) InRaft(id string) bool {
	return slices.ContainsFunc(n.servers(), func(s raft.Server) bool { return string(s.ID) == id })
}

// NextMemberChange returns the next step that brings Raft's members in line with
// the state's, or nil. A control node votes only once it has caught up.
func (n *Node) NextMemberChange() func(context.Context) error {
	now, servers := n.State(), n.servers()
	change := func(begin func() raft.IndexFuture) func(context.Context) error {
		return func(ctx context.Context) error { return n.wait(ctx, begin()) }
	}
	for node := range now.Nodes() {
		id, address := raft.ServerID(node.ID), raft.ServerAddress(node.ID)
		i := slices.IndexFunc(servers, func(s raft.Server) bool { return s.ID == id })
		switch {
		case i < 0:
			return change(func() raft.IndexFuture { return n.raft.AddNonvoter(id, address, 0, enqueueTimeout) })
		case servers[i].Suffrage != raft.Voter && node.Is(state.Control) && now.IsUp(node):
			return change(func() raft.IndexFuture { return n.raft.AddVoter(id, address, 0, enqueueTimeout) })
		}
	}
	for removal := range now.Removals() {
		switch {
		case !n.InRaft(removal.ID):
		case removal.ID == n.id:
			return func(ctx context.Context) error { return n.wait(ctx, n.raft.LeadershipTransfer()) }
		default:
			return change(func() raft.IndexFuture { return n.raft.RemoveServer(raft.ServerID(removal.ID), 0, enqueueTimeout) })
		}
	}
	return nil
}
