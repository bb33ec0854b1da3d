package nodes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/supervise"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/network/rpc"
	"torpor/internal/node/leaseguard"
	"torpor/internal/storage/store"
)

// Member keeps this node enrolled, and its lease renewed.
type Member struct {
	Cluster *cluster.Node
	Peers   *rpc.Exchange
	Guard   *leaseguard.Guard
	// Store is nil on a node that is only an edge.
	Store   *store.Switch
	Name    string
	Profile state.Profile
	// Load returns how many hosts have processes, and whether there is no room for more.
	Load func() (awake int, full bool)
	// Changed is called when an enrollment has begun or ended.
	Changed func()
	Log     *slog.Logger
}

// Enroll gives the node a standing enrollment, in place of one that was fenced while it was away.
func (m *Member) Enroll(ctx context.Context) error {
	for {
		now, err := m.Cluster.Sync(ctx)
		if err != nil {
			return err
		}
		node, member := now.Node(m.Name)
		if !member {
			return fault.New(fault.Conflict, "this node has been removed from the cluster; to come back, join with an empty data folder")
		}
		if node.Fence.Phase != "" {
			node, err = m.reenroll(ctx, node)
			if err != nil {
				return err
			}
		}
		failpoint.Pause(ctx, "enrolling", "node")
		err = m.begin(ctx, node)
		if err == nil {
			return nil
		}
		// The node is silent until it has begun, so the leader may have fenced it just now.
		if now, unknown := m.Cluster.Sync(ctx); unknown != nil || now.Standing(node.Holder()) {
			return err
		}
	}
}

func (m *Member) begin(ctx context.Context, node state.Node) (err error) {
	own := leaseguard.NewLease(m.Cluster.State().Meta().ClusterID, node.Holder())
	if m.Store != nil {
		if !node.Active {
			err = store.Enroll(ctx, m.Store, own.Enrollment)
		}
		if err == nil {
			err = store.Unfenced(ctx, m.Store, own.Enrollment)
		}
		if err != nil {
			return fault.New(fault.StoreUnavailable, "this node may not use its store: %w", err)
		}
	}
	if _, err := m.Cluster.Propose(ctx, state.Announce{By: node.Holder(), Profile: m.Profile}); err != nil {
		return err
	}
	m.Guard.Begin(own)
	return nil
}

// reenroll runs verifyOwnFence even for a fence that is verified. That takes a write to the
// store, without which the node would take back hosts that it cannot run.
func (m *Member) reenroll(ctx context.Context, node state.Node) (state.Node, error) {
	if err := m.verifyOwnFence(ctx, node.Holder()); err != nil {
		return node, err
	}
	after, err := m.Cluster.Propose(ctx, state.Reenroll{By: node.Holder()})
	if err != nil {
		return node, err
	}
	m.Log.Info("this node was fenced, and has enrolled again", "reason", node.Fence.Reason)
	return after.FindNode(m.Name)
}

// verifyOwnFence verifies this node's own fence. The node need not wait for its lease to expire,
// since it knows that the enrollment answers no client.
func (m *Member) verifyOwnFence(ctx context.Context, self claim.Holder) error {
	if m.Store != nil {
		enrollment := store.Enrollment{Cluster: m.Cluster.State().Meta().ClusterID, Number: self.Enrollment}
		if err := store.Fence(ctx, m.Store, enrollment); err != nil {
			return fault.New(fault.StoreUnavailable, "%w", err)
		}
	}
	return commit.Do(ctx, m.Cluster, state.VerifyFence{Node: self})
}

// Run keeps the current enrollment for as long as it stands, and then gets the next, until ctx ends.
func (m *Member) Run(ctx context.Context) {
	for {
		own := m.Guard.Current()
		m.keepLease(ctx, own)
		if ctx.Err() != nil {
			return
		}
		own.End()
		m.Changed()
		m.Log.Error("this node has been fenced, and has killed its hosts", "enrollment", own.Holder.Enrollment)
		logged := ""
		for {
			err := m.enrollIfSafe(ctx, own.Holder)
			if err == nil {
				break
			}
			if err.Error() != logged && ctx.Err() == nil {
				logged = err.Error()
				m.Log.Warn("could not enroll again, and will keep trying", "error", err)
			}
			if supervise.Rest(ctx) != nil {
				return
			}
		}
		m.Changed()
	}
}

// enrollIfSafe enrolls again, unless the marker is not this cluster's work: then
// another cluster may have the hosts, and only an operator can know.
func (m *Member) enrollIfSafe(ctx context.Context, old claim.Holder) error {
	now, err := m.Cluster.Sync(ctx)
	if err == nil && now.Standing(old) {
		err = fmt.Errorf("%w, though the cluster has not fenced it; if no other cluster was recovered from the store, see: torpor node fence %s",
			store.ErrFenced, m.Name)
	}
	if err == nil {
		err = m.Enroll(ctx)
	}
	if errors.Is(err, store.ErrFenced) || fault.CodeOf(err) == fault.NoQuorum {
		m.Guard.Stall(err)
	}
	return err
}
