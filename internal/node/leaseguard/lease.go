// Package leaseguard tracks a node's lease to run hosts, and freezes the hosts when the lease lapses.
package leaseguard

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lease"
	"torpor/internal/storage/store"
)

// ErrOver says that an enrollment has ended, and may never act again.
var ErrOver = errors.New("this node has been fenced")

const forever = math.MaxInt64

// Freezer pauses the processes of one host.
type Freezer interface {
	Freeze(context.Context) error
	Thaw() error
}

// Lease is one enrollment's permission to run hosts. A Raft lease or a witness lease keeps it valid.
type Lease struct {
	Holder     claim.Holder
	Enrollment store.Enrollment

	// until is when the lease lapses, on the clock of Now.
	until atomic.Int64
	over  context.Context
	end   context.CancelFunc

	mu     sync.Mutex
	leases lease.Leases
	alone  bool
	timer  *time.Timer
	// restored is set during a lapse, and closed when the lease is valid again.
	restored chan struct{}
	guarded  map[Freezer]context.Context
	counts   *counts
}

// NewLease returns a Lease that is not valid until its first renewal.
func NewLease(cluster string, holder claim.Holder) *Lease {
	l := &Lease{
		Holder: holder, Enrollment: store.Enrollment{Cluster: cluster, Number: holder.Enrollment},
		restored: make(chan struct{}), guarded: map[Freezer]context.Context{}, counts: new(counts),
	}
	l.over, l.end = context.WithCancel(context.Background())
	l.timer = time.AfterFunc(forever, func() { l.update(func() {}) })
	return l
}

// Valid reports whether hosts may run and answer now.
func (l *Lease) Valid() bool {
	until := l.until.Load()
	return until == forever || Now() < time.Duration(until)
}

// LapsedFor returns how long the lease has not been valid. That is zero for a valid lease, and very long for one that has ended.
func (l *Lease) LapsedFor() time.Duration { return max(Now()-time.Duration(l.until.Load()), 0) }

// Await returns nil once the lease is valid, ErrOver if it never will be, or the error of ctx.
func (l *Lease) Await(ctx context.Context) error {
	for !l.Valid() {
		// After a suspend the clock is ahead of the timer.
		select {
		case <-l.update(func() {}):
		case <-l.over.Done():
			return ErrOver
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Over returns a context that ends with the enrollment.
func (l *Lease) Over() context.Context { return l.over }

// Ended reports whether the enrollment is over.
func (l *Lease) Ended() bool { return l.over.Err() != nil }

// End ends the enrollment for good.
func (l *Lease) End() {
	l.update(func() {
		l.until.Store(0) // first, so that whoever hears of the end finds the lease invalid
		l.end()
	})
}

// Alone makes the lease valid without a limit, for as long as no other node could fence this one.
func (l *Lease) Alone() { l.update(func() { l.alone = true }) }

// EndAlone ends Alone, and leaves the lease valid for one Raft lease, within which no newcomer can have fenced this node.
func (l *Lease) EndAlone() {
	l.update(func() {
		if l.alone {
			l.alone, l.leases = false, l.leases.Renewed(Now())
		}
	})
}

// Renewed records a Raft lease that was asked for at the given time.
func (l *Lease) Renewed(asked time.Duration) {
	l.update(func() {
		l.leases = l.leases.Renewed(asked)
		l.counts.renewals.Add(1)
	})
}

// NeedsWitness reports whether the Raft lease is running out.
func (l *Lease) NeedsWitness() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.alone && l.leases.NeedsWitness(Now())
}

// Witness returns nil only if the store has no marker for the enrollment. That
// earns a witness lease, and a marker ends the enrollment.
func (l *Lease) Witness(ctx context.Context, s store.Store) error {
	if l.Ended() {
		return store.ErrFenced
	}
	asked := Now()
	err := store.Unfenced(ctx, s, l.Enrollment)
	if errors.Is(err, store.ErrFenced) {
		l.End()
	} else if err == nil {
		l.update(func() { l.leases = l.leases.Witnessed(asked) })
	}
	return err
}

// update makes a change, and freezes or thaws the hosts to match. It returns a
// channel that is closed once the lease is valid.
func (l *Lease) update(change func()) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	// Valid reads until without the lock, so until is stored once, with its final value.
	switch {
	case l.Ended():
	case l.alone:
		l.until.Store(forever)
	default:
		l.until.Store(int64(l.leases.Until()))
	}
	if !l.Valid() {
		if l.restored == nil {
			l.restored = make(chan struct{})
			if !l.Ended() {
				l.counts.lapses.Add(1)
			}
			for freezer, ctx := range l.guarded {
				go freezeUntil(ctx, freezer, l.restored)
			}
		}
		return l.restored
	}
	if until := l.until.Load(); until != forever {
		l.timer.Reset(time.Duration(until) - Now())
	}
	if l.restored != nil {
		close(l.restored)
		l.restored = nil
	}
	return alreadyValid
}

var alreadyValid = func() chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

// FreezeOnLapse keeps a host's processes frozen whenever the lease is not valid, until ctx ends.
func (l *Lease) FreezeOnLapse(ctx context.Context, freezer Freezer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.guarded[freezer] = ctx
	if l.restored != nil {
		go freezeUntil(ctx, freezer, l.restored)
	}
	context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.guarded, freezer)
	})
}

// freezeUntil freezes a host until restored is closed or ctx ends. A failure is not
// reported, because the gate lets no answer out during a lapse anyway.
func freezeUntil(ctx context.Context, freezer Freezer, restored <-chan struct{}) {
	if freezer.Freeze(ctx) != nil {
		return
	}
	select {
	case <-restored:
	case <-ctx.Done():
	}
	_ = freezer.Thaw()
}
