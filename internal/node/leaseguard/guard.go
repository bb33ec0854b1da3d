package leaseguard

import (
	"context"
	"sync"
	"sync/atomic"

	"torpor/internal/core/claim"
)

// Guard has the lease of a node's current enrollment, and replaces it at each new enrollment.
type Guard struct {
	current atomic.Pointer[Lease]
	counts  counts

	mu sync.Mutex
	// changed is closed, and replaced, at each Begin and Stall.
	changed chan struct{}
	stalled error
}

// New returns the guard of a node that has no enrollment yet.
func New() *Guard {
	g := &Guard{changed: make(chan struct{})}
	none := NewLease("", claim.Holder{})
	none.End()
	g.current.Store(none)
	return g
}

// Current returns the newest enrollment's lease, which may be over.
func (g *Guard) Current() *Lease { return g.current.Load() }

// Begin makes l the current lease.
func (g *Guard) Begin(l *Lease) {
	l.mu.Lock()
	l.counts = &g.counts
	l.mu.Unlock()
	g.current.Store(l)
	g.Stall(nil)
}

// Stall says why no next enrollment is to be expected, so that nobody waits for one.
func (g *Guard) Stall(why error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stalled = why
	close(g.changed)
	g.changed = make(chan struct{})
}

// Stalled returns what Stall was last given, if the current enrollment is over.
func (g *Guard) Stalled() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.Current().Ended() {
		return nil
	}
	return g.stalled
}

// AwaitLease returns a lease that is not over, waiting for the node to enroll again if it must.
func (g *Guard) AwaitLease(ctx context.Context) (*Lease, error) {
	for {
		g.mu.Lock()
		changed, stalled := g.changed, g.stalled
		g.mu.Unlock()
		if l := g.Current(); !l.Ended() {
			return l, nil
		}
		if stalled != nil {
			return nil, stalled
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
