package certs

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"sync"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/wait"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

// The store has no compare-and-set, so locks are leases in the leader's memory.
// A lock that is lost with its leader costs at worst a second order.
const (
	lockLease = 10 * time.Second
	lockRenew = time.Second
	lockPoll  = 200 * time.Millisecond
)

type lockAsk struct {
	Name, Holder string
	Release      bool
}

type lockAnswer struct{ Held bool }

var lockCall = rpc.Declare[lockAsk, lockAnswer]("LockOrder", rpc.Members).Eager()

// ServeLocks lets a control node, while it leads, keep two edges from ordering the same thing.
func ServeLocks(cluster Cluster, peers *rpc.Exchange) {
	table := &lockTable{leases: map[string]lease{}}
	lockCall.Serve(peers, func(_ context.Context, from mesh.Peer, ask lockAsk) (lockAnswer, error) {
		if err := onlyEdges(from); err != nil {
			return lockAnswer{}, err
		}
		if !cluster.Leading() {
			return lockAnswer{}, fault.New(fault.NoQuorum, "the node that was asked for a lock does not lead the cluster")
		}
		return lockAnswer{Held: table.apply(ask, time.Now())}, nil
	})
}

type lease struct {
	owner string
	until time.Time
}

type lockTable struct {
	mu     sync.Mutex
	leases map[string]lease
}

// apply reports whether the caller has the lock afterwards.
func (t *lockTable) apply(ask lockAsk, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.leases, func(_ string, l lease) bool { return now.After(l.until) })
	if l, taken := t.leases[ask.Name]; taken && l.owner != ask.Holder {
		return false
	}
	if ask.Release {
		delete(t.leases, ask.Name)
		return false
	}
	t.leases[ask.Name] = lease{ask.Holder, now.Add(lockLease)}
	return true
}

// lockClient is an edge's client of the leader's lockTable.
type lockClient struct {
	ask func(context.Context, lockAsk) (locked bool, err error)
}

func leaderLocks(cluster Cluster, peers *rpc.Exchange) *lockClient {
	return &lockClient{func(ctx context.Context, ask lockAsk) (locked bool, err error) {
		err = cluster.OnLeader(ctx, func(ctx context.Context, leader string) error {
			answer, err := lockCall.Call(ctx, peers, leader, ask)
			locked = answer.Held
			return err
		})
		return locked, err
	}}
}

// take waits for a lock, and keeps it until release is called.
func (l *lockClient) take(ctx context.Context, name string) (release func(), err error) {
	ask := lockAsk{Name: name, Holder: rand.Text()}
	waiting, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	for {
		if locked, err := l.ask(waiting, ask); err != nil {
			return nil, fmt.Errorf("%w: %w", errSharing, err)
		} else if locked {
			break
		}
		if wait.Sleep(waiting, lockPoll) != nil {
			return nil, fault.New(fault.Timeout, "%w: another edge is still busy with the same order: %w", errSharing, waiting.Err())
		}
	}
	whileLocked, stop := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for wait.Sleep(whileLocked, lockRenew) == nil {
			_, _ = l.ask(whileLocked, ask) // the order continues even if the lock is lost
		}
	})
	return func() {
		stop()
		renewing.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lockRenew)
		defer cancel()
		ask.Release = true
		_, _ = l.ask(ctx, ask) // if this fails, the lock expires
	}, nil
}
