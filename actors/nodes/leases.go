package nodes

import (
	"context"
	"sync"
	"time"

	"torpor/actors/internal/supervise"
	"torpor/cluster"
	"torpor/internal/core/lease"
	"torpor/internal/core/state"
	"torpor/internal/node/leaseguard"
)

// storeDownAfter is how long a node's store calls must have failed before it tells the leader.
const storeDownAfter = 2 * time.Second

// keep renews a right until its enrollment is over or ctx ends.
func (m *Member) keep(ctx context.Context, right *leaseguard.Lease) {
	ctx, cancel := m.Cluster.While(ctx, func(now *state.State) bool { return now.Standing(right.Holder) })
	defer cancel()
	defer context.AfterFunc(right.Over(), cancel)()
	alone := func(now *state.State) bool { return now.NodeCount() == 1 }
	for ctx.Err() == nil {
		if alone(m.Cluster.State()) {
			// Nobody could fence this node, so it writes nothing while it is idle.
			right.Alone()
			lonely, end := m.Cluster.While(ctx, alone)
			m.tellCrowding(lonely, right)
			if end(); ctx.Err() != nil {
				return
			}
			right.Accompanied()
		}
		together, part := m.Cluster.While(ctx, func(now *state.State) bool { return !alone(now) })
		var leases sync.WaitGroup
		leases.Go(func() { m.renew(together, right) })
		if m.Store != nil {
			leases.Go(func() { m.witness(together, right) })
		}
		leases.Wait()
		part()
	}
}

// tellCrowding stands in for the renewals of a node that is alone, from which the queue learns whether it has room.
func (m *Member) tellCrowding(ctx context.Context, right *leaseguard.Lease) {
	for supervise.Sleep(ctx, lease.Tick) == nil {
		now, renewal := m.Cluster.State(), state.Renewal{By: right.Holder}
		_, renewal.Full = m.Load()
		if node, _ := now.Node(right.Holder.Node); node.Pulse.Full != renewal.Full {
			_, _ = m.Cluster.Propose(ctx, state.Renew{Tick: now.Meta().Ticks + 1, Renewals: []state.Renewal{renewal}}) // the next tick tries again
		}
	}
}

func (m *Member) renew(ctx context.Context, right *leaseguard.Lease) {
	for ctx.Err() == nil {
		if m.renewOnce(ctx, right) != nil {
			_ = supervise.Sleep(ctx, lease.Tick/10) // the loop sees that ctx has ended
		}
	}
}

func (m *Member) renewOnce(ctx context.Context, right *leaseguard.Lease) error {
	ctx, cancel := context.WithTimeout(ctx, lease.Raft)
	defer cancel()
	renewal := state.Renewal{By: right.Holder, StoreDown: m.Store != nil && m.Store.FailingFor() > storeDownAfter}
	renewal.Awake, renewal.Full = m.Load()
	var asked time.Duration
	var at cluster.Progress
	err := m.Cluster.OnLeader(ctx, func(ctx context.Context, leader string) (err error) {
		asked = leaseguard.Now()
		at, err = renewCall.Call(ctx, m.Peers, leader, renewal)
		return err
	})
	if err != nil {
		return err
	}
	// The entry passes over a fenced enrollment, which only this node's own state can show.
	now, err := m.Cluster.Await(ctx, func(now *state.State) bool { return now.Meta().Index >= at.Index })
	if err == nil && now.Standing(right.Holder) {
		right.Renewed(asked)
	}
	return err
}

// witness reads the marker while the Raft lease is running out, and while the store is failing.
func (m *Member) witness(ctx context.Context, right *leaseguard.Lease) {
	// A slow store needs reads that overlap.
	slots := make(chan struct{}, 2*lease.Witness/lease.WitnessEvery)
	for supervise.Sleep(ctx, lease.WitnessEvery) == nil {
		if !right.NeedsWitness() && m.Store.FailingFor() == 0 {
			continue
		}
		select {
		case slots <- struct{}{}:
		default:
			continue
		}
		go func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeout(ctx, 2*lease.Witness)
			defer cancel()
			_ = right.Witness(ctx, m.Store) // the right and the store each keep the outcome
		}()
	}
}
