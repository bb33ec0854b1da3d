package admission

import (
	"container/list"
	"math"
	"sync"
	"time"
)

type mode int

const (
	holding mode = iota
	open
	refusing
)

// Queue admits, holds or refuses one host's requests. Of its methods only Enter and Drain block.
type Queue struct {
	limiter *Limiter
	signal  func()

	mu         sync.Mutex
	mode       mode
	target     Target
	refusal    Refusal
	waiters    list.List // of *waiter, oldest first
	tickets    map[*Ticket]struct{}
	active     int // tickets that are not quiet
	lastActive time.Time
	opened     time.Time
}

// Open lets requests through to target. Every waiter has its ticket before Open
// returns, so the actor cannot find the host idle while they are being woken.
func (q *Queue) Open(target Target) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.mode, q.target, q.opened = open, target, time.Now()
	for q.waiters.Len() > 0 {
		ticket := q.grant(false)
		ticket.waited = true
		q.answer(q.waiters.Front(), ticket, nil)
	}
}

// Hold makes new requests wait. Tickets in use stay valid.
func (q *Queue) Hold() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.mode, q.target = holding, Target{}
}

// Refuse fails the waiters, and later requests until Open or Hold.
func (q *Queue) Refuse(refusal Refusal) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.mode, q.target, q.refusal = refusing, Target{}, refusal
	for q.waiters.Len() > 0 {
		q.answer(q.waiters.Front(), nil, &refusal)
	}
}

// HoldIfIdle starts to hold requests if span has gone by with no activity and no Open.
// Otherwise it says how long until it is worth asking again. The check and the
// hold are one step, so no request slips in between them.
func (q *Queue) HoldIfIdle(span time.Duration) (remaining time.Duration, held bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy() {
		return span, false
	}
	if quiet := q.unused(); quiet < span {
		return span - quiet, false
	}
	q.mode, q.target = holding, Target{}
	return 0, true
}

// Quiet is the time since the last activity: zero while a request waits or a
// ticket that is not quiet is in use, and very large if there never was any. Open
// does not reset it.
func (q *Queue) Quiet() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy() {
		return 0
	}
	return since(q.lastActive)
}

// Unused is Quiet, counted from Open at the earliest.
func (q *Queue) Unused() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.unused()
}

func (q *Queue) unused() time.Duration {
	if q.busy() {
		return 0
	}
	return min(since(q.lastActive), since(q.opened))
}

// Touch counts as activity now.
func (q *Queue) Touch() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastActive = time.Now()
}

// InFlight counts the tickets in use, quiet ones included.
func (q *Queue) InFlight() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.tickets)
}

// Waiting counts the requests that wait in this queue.
func (q *Queue) Waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiters.Len()
}

func (q *Queue) busy() bool { return q.active > 0 || q.waiters.Len() > 0 }

func since(t time.Time) time.Duration {
	if t.IsZero() {
		return math.MaxInt64
	}
	return time.Since(t)
}
