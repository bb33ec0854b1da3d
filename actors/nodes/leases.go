package nodes

import (
	"context"
	"sync"
	"time"

	"torpor/cluster"
	"torpor/internal/core/lease"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
	"torpor/internal/node/leaseguard"
)

// storeDownAfter is how long a node's store calls must have failed before it tells the leader.
const storeDownAfter = 2 * time.Second

// keepLease renews a lease until its enrollment is over or ctx ends.
func (m *Member) keepLease(ctx context.Context, own *leaseguard.Lease) {
	ctx, cancel := m.Cluster.While(ctx, func(now *state.State) bool { return now.Standing(own.Holder) })
	defer cancel()
	defer context.AfterFunc(own.Over(), cancel)()
	alone := func(now *state.State) bool { return now.NodeCount() == 1 }
	for ctx.Err() == nil {
		if alone(m.Cluster.State()) {
			// Nobody could fence this node, so it writes nothing while it is idle.
			own.Alone()
			whileAlone, stop := m.Cluster.While(ctx, alone)
			m.reportFullness(whileAlone, own)
			stop()
			if ctx.Err() != nil {
				return
			}
			own.EndAlone()
		}
		whileInCluster, stop := m.Cluster.While(ctx, func(now *state.State) bool { return !alone(now) })
		var leases sync.WaitGroup
		leases.Go(func() { m.renew(whileInCluster, own) })
		if m.Store != nil {
			leases.Go(func() { m.witness(whileInCluster, own) })
		}
		leases.Wait()
		stop()
	}
}

// reportFullness tells the queue whether this node is full. A node that is alone sends no renewals, which otherwise say so.
func (m *Member) reportFullness(ctx context.Context, own *leaseguard.Lease) {
	for wait.Sleep(ctx, lease.Tick) == nil {
		now, renewal := m.Cluster.State(), state.Renewal{By: own.Holder}
		_, renewal.Full = m.Load()
		if node, _ := now.Node(own.Holder.Node); node.Pulse.Full != renewal.Full {
			_, _ = m.Cluster.Propose(ctx, state.Renew{Tick: now.Meta().Ticks + 1, Renewals: []state.Renewal{renewal}}) // the next tick tries again
		}
	}
}

func (m *Member) renew(ctx context.Context, own *leaseguard.Lease) {
	for ctx.Err() == nil {
		if m.renewOnce(ctx, own) != nil {
			_ = wait.Sleep(ctx, lease.Tick/10) // the loop sees that ctx has ended
		}
	}
}

// StoreDown reports whether this node's calls of its store have been failing for a while.
func (m *Member) StoreDown() bool { return m.Store != nil && m.Store.FailingFor() > storeDownAfter }

func (m *Member) renewOnce(ctx context.Context, own *leaseguard.Lease) error {
	ctx, cancel := context.WithTimeout(ctx, lease.Raft)
	defer cancel()
	renewal := state.Renewal{By: own.Holder, StoreDown: m.StoreDown()}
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
	// The entry skips a fenced enrollment without an error, so this node checks its own state.
	now, err := m.Cluster.Await(ctx, func(now *state.State) bool { return now.Meta().Index >= at.Index })
	if err == nil && now.Standing(own.Holder) {
		own.Renewed(asked)
	}
	return err
}

// witness reads the marker while the Raft lease is running out, and while the store is failing.
func (m *Member) witness(ctx context.Context, own *leaseguard.Lease) {
	// A slow store needs reads that overlap.
	slots := make(chan struct{}, 2*lease.Witness/lease.WitnessEvery)
	for wait.Sleep(ctx, lease.WitnessEvery) == nil {
		if !own.NeedsWitness() && m.Store.FailingFor() == 0 {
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
			_ = own.Witness(ctx, m.Store) // the lease and the store each keep the outcome
		}()
	}
}
