// Package admission admits requests to one host. The edge's goroutines take tickets
// from a Queue, and the host's actor opens, holds and drains it, so a warm request
// never enters a mailbox.
package admission

import (
	"cmp"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Target is where an open queue sends requests.
type Target struct {
	Build     string
	Transport http.RoundTripper
	// Host is the host's own name, and Port the one that its app listens on. Both are zero for a peer, and Port for a unix socket.
	Host string
	Port int
	// Peer is set if the target is another node, whose answers are Torpor's own.
	Peer bool
	// StreamsDoze is set if streams that carry only heartbeats are not activity.
	StreamsDoze bool
}

// Refusal says why a request is turned away, in one word, and when to try again.
type Refusal struct {
	Reason     string
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return "request refused: " + r.Reason }

// The reasons that a queue gives by itself.
const (
	ReasonHostFull    = "too-many-waiting"
	ReasonNodeFull    = "node-too-many-waiting"
	ReasonHoldTimeout = "hold-timeout"
)

// The reasons for a request past a limit on connections.
const (
	ReasonHostConnections = "too-many-connections"
	ReasonNodeConnections = "node-too-many-connections"
)

func overLimit(reason string) *Refusal {
	return &Refusal{Reason: reason, RetryAfter: time.Second}
}

// Limits bound how many requests wait, and for how long.
type Limits struct {
	PerHost, PerNode int
	Hold             time.Duration
	// Connections bounds one host's requests and streams in progress, held ones included. Zero sets no bound.
	Connections int
}

// DefaultLimits stand in for any limit that is left at zero.
var DefaultLimits = Limits{PerHost: 10_000, PerNode: 100_000, Hold: 60 * time.Second}

// Limiter is what the queues of one node share.
type Limiter struct {
	limits  Limits
	waiting atomic.Int64

	mu sync.Mutex
	// connections has an entry only for a host with requests in progress.
	connections map[string]int
}

// NewLimiter returns a limiter with nobody waiting.
func NewLimiter(limits Limits) *Limiter {
	return &Limiter{connections: map[string]int{}, limits: Limits{
		PerHost: cmp.Or(limits.PerHost, DefaultLimits.PerHost),
		PerNode: cmp.Or(limits.PerNode, DefaultLimits.PerNode),
		Hold:    cmp.Or(limits.Hold, DefaultLimits.Hold),

		Connections: cmp.Or(limits.Connections, math.MaxInt),
	}}
}

// Waiting counts the requests that wait in any queue of the node.
func (l *Limiter) Waiting() int { return int(l.waiting.Load()) }

// NewQueue returns a queue that holds requests. It calls signal, outside its
// lock, each time the queue goes from empty to non-empty.
func (l *Limiter) NewQueue(signal func()) *Queue {
	return &Queue{limiter: l, signal: signal, tickets: map[*Ticket]struct{}{}}
}

// Limits returns the limits, with their defaults filled in.
func (l *Limiter) Limits() Limits { return l.limits }

// Reserve counts a request that waits somewhere other than in a Queue, behind the
// given number of others for its host. It returns a function that frees the slot, or a *Refusal.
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
	case !l.takeSlot():
		return overLimit(ReasonNodeFull)
	}
	return nil
}

func (l *Limiter) takeSlot() bool {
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
