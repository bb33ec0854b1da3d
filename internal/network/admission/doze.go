package admission

import (
	"context"
	"time"

	"torpor/internal/machine/wait"
)

// MayDoze reports whether the ticket's stream lets its host hibernate while it carries no messages. Ask before the first Doze.
func (t *Ticket) MayDoze() bool { return t.target.StreamsDoze && !t.quiet }

// Doze stops the ticket from counting as activity, until Rouse.
func (t *Ticket) Doze() { t.setQuiet(true) }

// Rouse makes the ticket count as activity again, and has a paused app thawed. It does not wait for that.
func (t *Ticket) Rouse(ctx context.Context) {
	if !t.setQuiet(false) || !t.Paused() {
		return
	}
	go func() {
		// A request that waits is what thaws a host. The node may have no room for one just now.
		const retry = 100 * time.Millisecond
		for t.Paused() {
			if ticket, err := t.queue.Enter(ctx, time.Now()); err == nil {
				ticket.Leave()
				return
			}
			if wait.Sleep(ctx, retry) != nil {
				return
			}
		}
	}()
}

// Paused reports whether the host holds requests, as it does while its app is paused.
func (t *Ticket) Paused() bool {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	return t.queue.mode == holding
}

func (t *Ticket) setQuiet(quiet bool) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.left || t.quiet == quiet {
		return false
	}
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	t.quiet, q.lastActive = quiet, time.Now()
	if quiet {
		q.active--
	} else {
		q.active++
	}
	return true
}
