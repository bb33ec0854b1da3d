package leaseguard

import (
	"context"
	"sync"
	"sync/atomic"

	"torpor/internal/core/claim"
)

// Guard is a node's succession of enrollments.
type Guard struct {
	current atomic.Pointer[Lease]
	counts  counts

	mu sync.Mutex
	// changed is closed, and replaced, at each Begin and Stall.
	changed chan struct{}
	stalled error
}

// New returns the tenure of a node that has no enrollment yet.
func New() *Guard {
	t := &Guard{changed: make(chan struct{})}
	none := NewLease("", claim.Holder{})
	none.End()
	t.current.Store(none)
	return t
}

// Current returns the newest enrollment's right, which may be over.
func (t *Guard) Current() *Lease { return t.current.Load() }

// Begin makes r the current right.
func (t *Guard) Begin(r *Lease) {
	r.mu.Lock()
	r.counts = &t.counts
	r.mu.Unlock()
	t.current.Store(r)
	t.Stall(nil)
}

// Stall says why no next enrollment is to be expected, so that nobody waits for one.
func (t *Guard) Stall(why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stalled = why
	close(t.changed)
	t.changed = make(chan struct{})
}

// Stalled returns what Stall was last given, if the current enrollment is over.
func (t *Guard) Stalled() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.Current().Ended() {
		return nil
	}
	return t.stalled
}

// Standing returns a right that is not over, waiting for the node to enroll again if it must.
func (t *Guard) Standing(ctx context.Context) (*Lease, error) {
	for {
		t.mu.Lock()
		changed, stalled := t.changed, t.stalled
		t.mu.Unlock()
		if r := t.Current(); !r.Ended() {
			return r, nil
		} else if stalled != nil {
			return nil, stalled
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
