package admission

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Drain returns once every ticket in use at the call has been returned or cut.
// Streams are cut after streamGrace, and everything when ctx ends. It does not
// wait for a request that it has cut, so a stalled client cannot delay it.
func (q *Queue) Drain(ctx context.Context, streamGrace time.Duration) {
	drain(ctx, q.inFlight(), streamGrace)
}

// Reroute opens the queue to a new target. It returns a function that drains the
// old target's tickets, as Drain does.
func (q *Queue) Reroute(target Target) func(ctx context.Context, streamGrace time.Duration) {
	q.Open(target)
	old := slices.DeleteFunc(q.inFlight(), func(t *Ticket) bool { return t.target == target })
	return func(ctx context.Context, streamGrace time.Duration) { drain(ctx, old, streamGrace) }
}

func (q *Queue) inFlight() []*Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Collect(maps.Keys(q.tickets))
}

func drain(ctx context.Context, tickets []*Ticket, streamGrace time.Duration) {
	grace := time.NewTimer(streamGrace)
	defer grace.Stop()
	for len(tickets) > 0 {
		select {
		case <-tickets[0].departure():
			tickets = tickets[1:]
		case <-grace.C:
			for _, t := range tickets {
				t.endGrace()
			}
		case <-ctx.Done():
			for _, t := range tickets {
				t.mu.Lock()
				t.cut()
				t.mu.Unlock()
			}
			return
		}
	}
}

// departure returns a channel that is closed once the ticket is returned or cut.
func (t *Ticket) departure() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gone == nil {
		t.gone = make(chan struct{})
		if t.left {
			close(t.gone)
		}
	}
	return t.gone
}

// endGrace cuts a stream now, and any other request if it becomes a stream later.
func (t *Ticket) endGrace() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.overdue = true
	if t.stream {
		t.cut()
	}
}
