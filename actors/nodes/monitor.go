// Package nodes is about the members themselves: each one's lease and
// enrollment, and on the leader their renewals, their fences and their membership of Raft.
package nodes

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"torpor/actors/internal/commit"
	"torpor/actors/internal/supervise"
	"torpor/cluster"
	"torpor/internal/core/lease"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/wait"
	"torpor/internal/node/leaseguard"
	"torpor/internal/node/storejobs"
)

const (
	checkEvery = 50 * time.Millisecond
	// probeTimeout is how long a store may take to show that it answers.
	probeTimeout = 3 * time.Second
)

type monitor struct {
	cluster   *cluster.Node
	storeJobs *storejobs.Runner
	log       *slog.Logger
	// watch belongs to the actor.
	watch lease.Watch
}

// Spawn starts the monitor, which runs until ctx ends, and returns the function that tells it of changes.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, storeJobs *storejobs.Runner, log *slog.Logger) func() {
	m := &monitor{cluster: node, storeJobs: storeJobs, log: log}
	ref := supervise.SpawnWorker(ctx, supervisor, "nodes", m.due)
	return func() { ref.Send(supervise.Nudge) }
}

func (m *monitor) due() (jobs []supervise.Job) {
	if step := m.cluster.NextMemberChange(); step != nil {
		jobs = append(jobs, supervise.Job{Key: "change Raft's members", Do: step})
	}
	now := m.cluster.State()
	if now.NodeCount() == 1 {
		return jobs
	}
	jobs = append(jobs, supervise.Job{Key: "wait for the next check", Do: func(ctx context.Context) error { return wait.Sleep(ctx, checkEvery) }})
	var verdicts []lease.Verdict
	m.watch, verdicts = m.watch.Look(now, leaseguard.Now())
	for _, verdict := range verdicts {
		if verdict.Step != lease.Verify || len(now.StoreNodes(verdict.Node.Region)) > 0 {
			key := fmt.Sprintf("fence node %s, step %d", verdict.Node.Name, verdict.Step)
			jobs = append(jobs, supervise.Job{Key: key, Do: func(ctx context.Context) error { return m.act(ctx, verdict) }})
		}
	}
	return jobs
}

func (m *monitor) act(ctx context.Context, verdict lease.Verdict) error {
	node := verdict.Node
	fence := state.FenceNode{Node: node.Holder(), Reason: state.Silent, Renewals: node.Pulse.Renewals}
	switch verdict.Step {
	case lease.Verify:
		return m.verify(ctx, node)
	case lease.FenceStoreless:
		// At the end of an outage one node may simply be slower to notice.
		fence.Reason = state.NoStore
		if m.probe(ctx, verdict.Helper) != nil || m.probe(ctx, node) == nil {
			return supervise.Rest(ctx)
		}
	case lease.FenceSilent:
	}
	if err := m.probe(ctx, verdict.Helper); err != nil {
		return fmt.Errorf("a fence would not help, since node %s cannot reach the store: %w", verdict.Helper.Name, err)
	}
	if _, err := m.cluster.Propose(ctx, fence); err != nil {
		return err
	}
	m.log.Warn("a node is fenced", "node", node.Name, "enrollment", node.Enrollment, "reason", fence.Reason)
	return nil
}

func (m *monitor) probe(ctx context.Context, node state.Node) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return m.storeJobs.SendTo(ctx, node, storejobs.Job{Kind: storejobs.Probe})
}

// verify lets other nodes take a fenced node's hosts. Whatever that node
// acknowledged was uploaded before the marker, so their listings will show it.
func (m *monitor) verify(ctx context.Context, node state.Node) error {
	if !failpoint.Active("no-marker", "cluster") {
		if err := m.storeJobs.Send(ctx, storejobs.Job{Kind: storejobs.Mark, Region: node.Region, Node: node.Holder()}); err != nil {
			return err
		}
	}
	if !failpoint.Active("no-verify-wait", "cluster") {
		if err := wait.Sleep(ctx, lease.WitnessOver); err != nil {
			return err
		}
	}
	if _, err := m.cluster.State().Member(node.Holder()); err != nil {
		return nil //nolint:nilerr // the node has come back, and vouched for itself
	}
	return commit.Do(ctx, m.cluster, state.VerifyFence{Node: node.Holder()})
}
