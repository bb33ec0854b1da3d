package admission

import (
	"container/list"
	"context"
	"time"
)

// waiter is a queued request. Its pass or err is set, under the door's lock,
// before answered is closed.
type waiter struct {
	answered chan struct{}
	pass     *Ticket
	err      error
}

// TryEnter passes only if the door is open. It never waits or knocks. A quiet
// pass is drained like any other but never counts as activity.
func (d *Queue) TryEnter(quiet bool) (*Ticket, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.mode != open {
		return nil, false
	}
	return d.grant(quiet), true
}

// Enter passes if the door is open, and fails at once if it is refusing.
// Otherwise it waits for Open, Refuse, the end of ctx, or the hold limit
// counted from arrived. The error is a *Refusal or that of ctx.
func (d *Queue) Enter(ctx context.Context, arrived time.Time) (*Ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	patience := d.lobby.limits.Hold - time.Since(arrived)

	d.mu.Lock()
	if d.mode == open {
		defer d.mu.Unlock()
		return d.grant(false), nil
	}
	if refusal := d.seat(patience); refusal != nil {
		d.mu.Unlock()
		return nil, refusal
	}
	w := &waiter{answered: make(chan struct{})}
	place := d.queue.PushBack(w)
	first := d.queue.Len() == 1
	d.mu.Unlock()

	if first && d.knock != nil {
		d.knock()
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-w.answered:
	case <-timer.C:
		d.giveUp(place, overLimit(ReasonHoldTimeout))
	case <-ctx.Done():
		d.giveUp(place, ctx.Err())
	}
	if err := ctx.Err(); err != nil && w.pass != nil {
		w.pass.Leave()
		return nil, err
	}
	return w.pass, w.err
}

// seat reserves room for one more waiter, or says why there is none.
func (d *Queue) seat(patience time.Duration) *Refusal {
	switch {
	case d.mode == refusing:
		refusal := d.refusal
		return &refusal
	case patience <= 0:
		return overLimit(ReasonHoldTimeout)
	}
	return d.lobby.reserve(d.queue.Len())
}

// giveUp takes a waiter off the queue, unless the actor answered it first.
func (d *Queue) giveUp(place *list.Element, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w := place.Value.(*waiter); w.pass == nil && w.err == nil {
		d.answer(place, nil, err)
	}
}

func (d *Queue) answer(place *list.Element, pass *Ticket, err error) {
	w := d.queue.Remove(place).(*waiter)
	d.lobby.waiting.Add(-1)
	d.lastActive = time.Now()
	w.pass, w.err = pass, err
	close(w.answered)
}

func (d *Queue) grant(quiet bool) *Ticket {
	pass := &Ticket{door: d, target: d.target, quiet: quiet}
	d.passes[pass] = struct{}{}
	if !quiet {
		d.active++
	}
	return pass
}
