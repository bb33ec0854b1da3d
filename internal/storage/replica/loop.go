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
	// scanEvery bounds the delay of a change that neither an event nor a poll shows, such as one through a hard link that no round sees.
	scanEvery = time.Minute
	// A round that fails is tried again after a pause that doubles between these.
	firstRetry, lastRetry = 20 * time.Millisecond, time.Second
)

func (r *Replica) loop(ctx context.Context) {
	defer r.contain()
	scans := time.NewTicker(scanEvery)
	defer scans.Stop()
	var due <-chan time.Time
	delay := window
	for ctx.Err() == nil {
		if due == nil && r.needsTimer() {
			due = time.After(delay)
		}
		timed := false
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
			continue
		case <-r.crowded:
			r.forgetClosed()
			continue
		case <-r.kick:
		case <-due:
			timed, due = true, nil
			r.forgetClosed()
		case <-scans.C:
			timed = true
			r.rescan()
		}
		began := time.Now()
		if !r.persist(ctx, timed) {
			return
		}
		if timed {
			// A large file that changes all the time must not keep the node busy.
			delay = max(window, min(4*time.Since(began), scanEvery))
		}
	}
}

// needsTimer reports whether something is unsaved, or may become so without an event.
func (r *Replica) needsTimer() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.unsavedSince.IsZero() || len(r.opened) > 0 || r.scanning || r.unreadable() != nil
}

// contain keeps a panic from ending every host of the node. Nothing in memory is trusted after one.
func (r *Replica) contain() {
	if cause := recover(); cause != nil {
		r.pending.release()
		r.pending, r.crashed = nil, crashError{fmt.Errorf("replication crashed, so the host restarts on its last saved data: %v", cause)}
		r.fail(r.crashed)
		r.opts.Observer.Note(fmt.Sprintf("%v\n%s", r.crashed, debug.Stack()))
	}
}

// crashError tells the owner to treat the folder like one that is gone.
type crashError struct{ error }

func (crashError) Is(target error) bool { return target == ErrFolderUnusable }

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
