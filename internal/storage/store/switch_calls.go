package store

import (
	"context"
	"slices"
	"sync"
	"time"
)

// hangTimeout is how long a call may run, while no other call succeeds, before it
// counts as failing.
const hangTimeout = 5 * time.Second

type kind uint8

const (
	vacant kind = iota
	reading
	writing
)

type outcome uint8

const (
	undecided outcome = iota
	succeeded
	failed
)

// callTracker tracks a Switch's running calls, and how the latest ones ended. Entries
// are reused, so a call allocates nothing, and has the lock only for a few assignments.
type callTracker struct {
	mu      sync.Mutex
	entries []callEntry
	free    []int
	serial  uint64
	// wrote, if anyone waits, is closed when a write ends.
	wrote chan struct{}

	lastSuccess  time.Time
	failingSince time.Time
}

type callEntry struct {
	kind   kind
	serial uint64
	began  time.Time
	// expired says that the caller's context had ended before the call began.
	expired bool
}

// begin records a call. It must come before the route is read, or awaitWrites could miss the call.
func (l *callTracker) begin(ctx context.Context, k kind) (call int) {
	e := callEntry{kind: k, began: time.Now(), expired: ctx.Err() != nil}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.free) == 0 {
		l.free, l.entries = append(l.free, len(l.entries)), append(l.entries, callEntry{})
	}
	call, l.free = l.free[len(l.free)-1], l.free[:len(l.free)-1]
	l.serial++
	e.serial = l.serial
	l.entries[call] = e
	return call
}

func (l *callTracker) end(call int, result outcome) {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[call]
	l.entries[call], l.free = callEntry{}, append(l.free, call)
	switch {
	case result == succeeded:
		l.lastSuccess, l.failingSince = now, time.Time{}
	case result == failed && !e.expired:
		if since := l.unansweredSince(e); l.failingSince.IsZero() || since.Before(l.failingSince) {
			l.failingSince = since
		}
	}
	if e.kind == writing && l.wrote != nil {
		close(l.wrote)
		l.wrote = nil
	}
}

func (l *callTracker) unansweredSince(e callEntry) time.Time {
	if e.began.After(l.lastSuccess) {
		return e.began
	}
	return l.lastSuccess
}

func (l *callTracker) failingFor() (longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if !l.failingSince.IsZero() {
		longest = now.Sub(l.failingSince)
	}
	for _, e := range l.entries {
		if waited := now.Sub(l.unansweredSince(e)); e.kind != vacant && waited >= hangTimeout {
			longest = max(longest, waited)
		}
	}
	return longest
}

func (l *callTracker) awaitWrites(ctx context.Context) error {
	l.mu.Lock()
	last := l.serial
	for slices.ContainsFunc(l.entries, func(e callEntry) bool { return e.kind == writing && e.serial <= last }) {
		if l.wrote == nil {
			l.wrote = make(chan struct{})
		}
		wrote := l.wrote
		l.mu.Unlock()
		select {
		case <-wrote:
		case <-ctx.Done():
			return contextError(ctx)
		}
		l.mu.Lock()
	}
	l.mu.Unlock()
	return nil
}
