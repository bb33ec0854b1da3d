// Package admission admits requests to one host. The edge's goroutines pass through
// a Door, and the host's actor opens, holds and drains it, so a warm request
// never enters a mailbox.
package admission

import (
	"cmp"
	"net/http"
	"sync/atomic"
	"time"
)

// Target is where an open door leads.
type Target struct {
	Build     string
	Transport http.RoundTripper
	// Peer is set if it leads to another node, whose answers are Torpor's own.
	Peer bool
}

// Refusal says why a request is turned away, in one word, and when to try again.
type Refusal struct {
	Reason     string
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return "request refused: " + r.Reason }

// The reasons that a door gives by itself.
const (
	ReasonHostFull    = "too-many-waiting"
	ReasonNodeFull    = "node-too-many-waiting"
	ReasonHoldTimeout = "hold-timeout"
)

func overLimit(reason string) *Refusal {
	return &Refusal{Reason: reason, RetryAfter: time.Second}
}

// Limits bound how many requests wait, and for how long.
type Limits struct {
	PerHost, PerNode int
	Hold             time.Duration
}

// DefaultLimits stand in for any limit that is left at zero.
var DefaultLimits = Limits{PerHost: 10_000, PerNode: 100_000, Hold: 60 * time.Second}

// Limiter is what the doors of one node share.
type Limiter struct {
	limits  Limits
	waiting atomic.Int64
}

// NewLimiter returns a lobby with nobody waiting.
func NewLimiter(limits Limits) *Limiter {
	return &Limiter{limits: Limits{
		PerHost: cmp.Or(limits.PerHost, DefaultLimits.PerHost),
		PerNode: cmp.Or(limits.PerNode, DefaultLimits.PerNode),
		Hold:    cmp.Or(limits.Hold, DefaultLimits.Hold),
	}}
}

// Waiting counts the requests that wait at any door of the node.
func (l *Limiter) Waiting() int { return int(l.waiting.Load()) }

// NewQueue returns a door that holds requests. It calls knock, with no lock
// held, each time its queue goes from empty to non-empty.
func (l *Limiter) NewQueue(knock func()) *Queue {
	return &Queue{lobby: l, knock: knock, passes: map[*Ticket]struct{}{}}
}

// Limits returns the limits, with their defaults filled in.
func (l *Limiter) Limits() Limits { return l.limits }

// Reserve counts a request that waits somewhere other than at a door, behind the
// given number of others for its host. It returns how to get up again, or a *Refusal.
func (l *Limiter) Reserve(ahead int) (leave func(), err error) {
	if refusal := l.reserve(ahead); refusal != nil {
		return nil, refusal
	}
	return func() { l.waiting.Add(-1) }, nil
}

func (l *Limiter) reserve(ahead int) *Refusal {
	switch {
	case ahead >= l.limits.PerHost:
		return overLimit(ReasonHostFull)
	case !l.takeSeat():
		return overLimit(ReasonNodeFull)
	}
	return nil
}

func (l *Limiter) takeSeat() bool {
	for {
		n := l.waiting.Load()
		if n >= int64(l.limits.PerNode) {
			return false
		}
		if l.waiting.CompareAndSwap(n, n+1) {
			return true
		}
	}
}
