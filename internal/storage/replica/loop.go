package replica

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// window is how long a change that no answer waits for stays unsaved.
	window = time.Second
	// scanEvery bounds the delay of writes through a memory map, which raise no event.
	scanEvery = time.Minute
	// A round that fails is tried again after a pause that doubles between these.
	firstRetry, lastRetry = 20 * time.Millisecond, time.Second
)

func (r *Replica) loop(ctx context.Context) {
	defer r.contain()
	scans := time.NewTicker(scanEvery)
	defer scans.Stop()
	var due, poll <-chan time.Time
	delay := window
	for ctx.Err() == nil {
		timed := false
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
			if due == nil {
				due = time.After(delay)
			}
			continue
		case <-r.traffic.stirred:
			poll = time.After(pollEvery)
			continue
		case <-poll:
			r.yield()
			if r.traffic.stirring() {
				poll = time.After(pollEvery)
			}
			continue
		case <-r.kick:
		case <-due:
			timed, due = true, nil
		case <-scans.C:
			timed = true
			r.rescan()
		}
		r.catchUp()
		began := time.Now()
		if !r.persist(ctx, timed) {
			return
		}
		if timed {
			// A large file that is always open must not keep the node busy.
			delay = max(window, min(4*time.Since(began), scanEvery))
		}
		if more := r.upkeep(); due == nil && (more || r.Status().Lag > 0) {
			due = time.After(delay)
		}
	}
}

// upkeep does what needs SQLite's write lock, and reports whether more will be due.
func (r *Replica) upkeep() (more bool) {
	for _, db := range r.attached() {
		r.checkpointIfDue(db)
	}
	return r.adoptUsed(adoptDelay)
}

// contain keeps a panic, which is how Litestream's assertions fail, from ending
// every host of the node. Nothing in memory is trusted after one.
func (r *Replica) contain() {
	if cause := recover(); cause != nil {
		r.pending.release()
		r.pending, r.spoiled = nil, spoiledError{fmt.Errorf("replication crashed, so the host restarts on its last saved data: %v", cause)}
		r.fail(r.spoiled)
		r.opts.Observer.Note(fmt.Sprintf("%v\n%s", r.spoiled, debug.Stack()))
	}
}

// persist repeats a round until it succeeds, and reports whether the loop can go on.
func (r *Replica) persist(ctx context.Context, wide bool) bool {
	pauses := backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: lastRetry, Multiplier: 2}
	pauses.Reset()
	for r.round(ctx, wide) != nil {
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return false
		case <-r.broken:
			return false
		}
	}
	return true
}
