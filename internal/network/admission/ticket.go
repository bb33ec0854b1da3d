package admission

import (
	"sync"
	"time"
)

// Ticket is one request's right to use the app, until Leave or until Drain cuts it.
type Ticket struct {
	queue  *Queue
	target Target
	quiet  bool
	waited bool

	mu      sync.Mutex // taken before the queue's lock
	onCut   func()
	stream  bool
	overdue bool // a drain's grace for streams has run out
	wasCut  bool
	left    bool
	gone    chan struct{} // made by a drain, closed on leaving
	// countedFor is the host whose limit on connections counts this ticket, if any.
	countedFor string
}

// Target is the queue's target at the time it gave this ticket.
func (t *Ticket) Target() Target { return t.target }

// Waited reports whether the request was queued first.
func (t *Ticket) Waited() bool { return t.waited }

// MarkWaited notes that the request waited before it came to the queue.
func (t *Ticket) MarkWaited() { t.waited = true }

// HoldLimit is how long after its arrival a request may still be kept waiting.
func (t *Ticket) HoldLimit() time.Duration { return t.queue.limiter.limits.Hold }

// Leave gives the ticket back, and may be repeated. Once it returns, the function
// given to OnCut is not running and never will.
func (t *Ticket) Leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leave()
}

// Stream marks a WebSocket, another upgrade or an event stream. These never end
// by themselves, so a drain gives them only a short grace.
func (t *Ticket) Stream() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stream = true
	if t.overdue {
		t.cut()
	}
}

// OnCut sets what ends the request when a drain cuts it, and runs it at once if
// that has already happened. The function must not block or use the ticket.
func (t *Ticket) OnCut(end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.onCut = end
	if t.wasCut {
		end()
	}
}

func (t *Ticket) cut() {
	if t.left {
		return
	}
	t.wasCut = true
	if t.onCut != nil {
		t.onCut()
	}
	t.leave()
}

func (t *Ticket) leave() {
	if t.left {
		return
	}
	t.left = true
	q := t.queue
	q.mu.Lock()
	delete(q.tickets, t)
	if !t.quiet {
		q.active--
		q.lastActive = time.Now()
	}
	q.mu.Unlock()
	if t.countedFor != "" {
		q.limiter.releaseConnection(t.countedFor)
	}
	if t.gone != nil {
		close(t.gone)
	}
}
