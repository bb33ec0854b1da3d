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

// Queue is one host's admission. Of its methods only Enter and Drain block.
type Queue struct {
	lobby *Limiter
	knock func()

	mu         sync.Mutex
	mode       mode
	target     Target
	refusal    Refusal
	queue      list.List // of *waiter, oldest first
	passes     map[*Ticket]struct{}
	active     int // passes that are not quiet
	lastActive time.Time
	opened     time.Time
}

// Open lets requests through to target. Every waiter has its pass before Open
// returns, so the actor cannot find the host idle while they are being woken.
func (d *Queue) Open(target Target) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mode, d.target, d.opened = open, target, time.Now()
	for d.queue.Len() > 0 {
		pass := d.grant(false)
		pass.waited = true
		d.answer(d.queue.Front(), pass, nil)
	}
}

// Hold makes new requests wait. Passes that are out stay valid.
func (d *Queue) Hold() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mode, d.target = holding, Target{}
}

// Refuse fails the waiters, and later requests until Open or Hold.
func (d *Queue) Refuse(refusal Refusal) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mode, d.target, d.refusal = refusing, Target{}, refusal
	for d.queue.Len() > 0 {
		d.answer(d.queue.Front(), nil, &refusal)
	}
}

// HoldIfQuiet holds the door if span has gone by with no activity and no Open.
// Otherwise it says how long until it is worth asking again. The check and the
// hold are one step, so no request slips in between them.
func (d *Queue) HoldIfQuiet(span time.Duration) (remaining time.Duration, held bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.busy() {
		return span, false
	}
	if quiet := d.unused(); quiet < span {
		return span - quiet, false
	}
	d.mode, d.target = holding, Target{}
	return 0, true
}

// Quiet is the time since the last activity: zero while a request waits or a
// pass that is not quiet is out, and very large if there never was any. Open
// does not reset it.
func (d *Queue) Quiet() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.busy() {
		return 0
	}
	return since(d.lastActive)
}

// Unused is Quiet, counted from Open at the earliest.
func (d *Queue) Unused() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.unused()
}

func (d *Queue) unused() time.Duration {
	if d.busy() {
		return 0
	}
	return min(since(d.lastActive), since(d.opened))
}

// Touch counts as activity now.
func (d *Queue) Touch() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastActive = time.Now()
}

// InFlight counts the passes that are out, quiet ones included.
func (d *Queue) InFlight() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.passes)
}

// Waiting counts the requests that are queued at this door.
func (d *Queue) Waiting() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queue.Len()
}

func (d *Queue) busy() bool { return d.active > 0 || d.queue.Len() > 0 }

func since(t time.Time) time.Duration {
	if t.IsZero() {
		return math.MaxInt64
	}
	return time.Since(t)
}
