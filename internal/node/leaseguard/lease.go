// Package leaseguard holds a node's right to run hosts, and freezes them when it lapses.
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

// Lease is one enrollment's right to run.
type Lease struct {
	Holder     claim.Holder
	Enrollment store.Enrollment

	// until is when the right ends, on the clock of Now.
	until atomic.Int64
	over  context.Context
	end   context.CancelFunc

	mu     sync.Mutex
	leases lease.Right
	alone  bool
	timer  *time.Timer
	// back is set during a lapse, and closed at its end.
	back    chan struct{}
	guarded map[Freezer]context.Context
	counts  *counts
}

// NewLease returns a right that has no lease yet.
func NewLease(cluster string, holder claim.Holder) *Lease {
	r := &Lease{
		Holder: holder, Enrollment: store.Enrollment{Cluster: cluster, Number: holder.Enrollment},
		back: make(chan struct{}), guarded: map[Freezer]context.Context{}, counts: new(counts),
	}
	r.over, r.end = context.WithCancel(context.Background())
	r.timer = time.AfterFunc(forever, func() { r.update(func() {}) })
	return r
}

// Valid reports whether hosts may run and answer now.
func (r *Lease) Valid() bool {
	until := r.until.Load()
	return until == forever || Now() < time.Duration(until)
}

// Await returns nil once the right is held, ErrOver if it never will be, or the error of ctx.
func (r *Lease) Await(ctx context.Context) error {
	for !r.Valid() {
		// After a suspend the clock is ahead of the timer.
		select {
		case <-r.update(func() {}):
		case <-r.over.Done():
			return ErrOver
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Over returns a context that ends with the enrollment.
func (r *Lease) Over() context.Context { return r.over }

// Ended reports whether the enrollment is over.
func (r *Lease) Ended() bool { return r.over.Err() != nil }

// End ends the enrollment for good.
func (r *Lease) End() {
	r.update(func() {
		r.until.Store(0) // first, so that whoever hears of the end finds no right
		r.end()
	})
}

// Alone gives the right no end, for as long as no other node could fence this one.
func (r *Lease) Alone() { r.update(func() { r.alone = true }) }

// Accompanied ends Alone with one lease, within which no newcomer can have fenced this node.
func (r *Lease) Accompanied() {
	r.update(func() {
		if r.alone {
			r.alone, r.leases = false, r.leases.Renewed(Now())
		}
	})
}

// Renewed takes in a Raft lease that was asked for at the given time.
func (r *Lease) Renewed(asked time.Duration) {
	r.update(func() {
		r.leases = r.leases.Renewed(asked)
		r.counts.renewals.Add(1)
	})
}

// NeedsWitness reports whether the Raft lease is running out.
func (r *Lease) NeedsWitness() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.alone && r.leases.NeedsWitness(Now())
}

// Witness returns nil only if the store has no marker for the enrollment. That
// earns a witness lease, and a marker ends the enrollment.
func (r *Lease) Witness(ctx context.Context, s store.Store) error {
	if r.Ended() {
		return store.ErrFenced
	}
	asked := Now()
	err := store.Unfenced(ctx, s, r.Enrollment)
	if errors.Is(err, store.ErrFenced) {
		r.End()
	} else if err == nil {
		r.update(func() { r.leases = r.leases.Witnessed(asked) })
	}
	return err
}

// update makes a change, and freezes or thaws the hosts to match. It returns a
// channel that is closed once the right is held.
func (r *Lease) update(change func()) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	// Held takes no lock, so until never passes through a value that is not true.
	switch {
	case r.Ended():
	case r.alone:
		r.until.Store(forever)
	default:
		r.until.Store(int64(r.leases.Until()))
	}
	if !r.Valid() {
		if r.back == nil {
			if r.back = make(chan struct{}); !r.Ended() {
				r.counts.lapses.Add(1)
			}
			for freezer, ctx := range r.guarded {
				go pause(ctx, freezer, r.back)
			}
		}
		return r.back
	}
	if until := r.until.Load(); until != forever {
		r.timer.Reset(time.Duration(until) - Now())
	}
	if r.back != nil {
		close(r.back)
		r.back = nil
	}
	return held
}

var held = func() chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

// Guard keeps a host's processes frozen whenever the right is not held, until ctx ends.
func (r *Lease) Guard(ctx context.Context, freezer Freezer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.guarded[freezer] = ctx
	if r.back != nil {
		go pause(ctx, freezer, r.back)
	}
	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.guarded, freezer)
	})
}

// pause needs no report of a failure: the gate lets nothing out either way.
func pause(ctx context.Context, freezer Freezer, back <-chan struct{}) {
	if freezer.Freeze(ctx) != nil {
		return
	}
	select {
	case <-back:
	case <-ctx.Done():
	}
	_ = freezer.Thaw()
}
