package admission

import (
	"container/list"
	"context"
	"time"
)

// waiter is a queued request. Its ticket or err is set, under the queue's lock,
// before answered is closed.
type waiter struct {
	answered chan struct{}
	ticket   *Ticket
	err      error
}

// TryEnter gives a ticket only if the queue is open. It never waits or signals. A quiet
// ticket is drained like any other but never counts as activity.
func (q *Queue) TryEnter(quiet bool) (*Ticket, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.mode != open {
		return nil, false
	}
	return q.grant(quiet), true
}

// Enter gives a ticket if the queue is open, and fails at once if it is refusing.
// Otherwise it waits for Open, Refuse, the end of ctx, or the hold limit
// counted from arrived. The error is a *Refusal or that of ctx.
func (q *Queue) Enter(ctx context.Context, arrived time.Time) (*Ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	timeout := q.limiter.limits.Hold - time.Since(arrived)

	q.mu.Lock()
	if q.mode == open {
		defer q.mu.Unlock()
		return q.grant(false), nil
	}
	if refusal := q.reserveSlot(timeout); refusal != nil {
		q.mu.Unlock()
		return nil, refusal
	}
	w := &waiter{answered: make(chan struct{})}
	element := q.waiters.PushBack(w)
	first := q.waiters.Len() == 1
	q.mu.Unlock()

	if first && q.signal != nil {
		q.signal()
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-w.answered:
	case <-timer.C:
		q.giveUp(element, overLimit(ReasonHoldTimeout))
	case <-ctx.Done():
		q.giveUp(element, ctx.Err())
	}
	if err := ctx.Err(); err != nil && w.ticket != nil {
		w.ticket.Leave()
		return nil, err
	}
	return w.ticket, w.err
}

// reserveSlot takes a slot for one more waiter, or says why there is none.
func (q *Queue) reserveSlot(timeout time.Duration) *Refusal {
	switch {
	case q.mode == refusing:
		refusal := q.refusal
		return &refusal
	case timeout <= 0:
		return overLimit(ReasonHoldTimeout)
	}
	return q.limiter.reserve(q.waiters.Len())
}

// giveUp takes a waiter off the queue, unless the actor answered it first.
func (q *Queue) giveUp(element *list.Element, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w := element.Value.(*waiter); w.ticket == nil && w.err == nil {
		q.answer(element, nil, err)
	}
}

func (q *Queue) answer(element *list.Element, ticket *Ticket, err error) {
	w := q.waiters.Remove(element).(*waiter)
	q.limiter.waiting.Add(-1)
	q.lastActive = time.Now()
	w.ticket, w.err = ticket, err
	close(w.answered)
}

func (q *Queue) grant(quiet bool) *Ticket {
	ticket := &Ticket{queue: q, target: q.target, quiet: quiet}
	q.tickets[ticket] = struct{}{}
	if !quiet {
		q.active++
	}
	return ticket
}
