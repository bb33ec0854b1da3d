package store

import (
	"context"
	"slices"
	"sync"
	"time"
)

// hangLimit is how long a call may run, with no success beside it, before it
// counts as failing.
const hangLimit = 5 * time.Second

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

// ledger knows a Switch's running calls, and how the latest ones ended. Slots
// are reused, so a call allocates nothing, and holds the lock for a few stores
// to memory.
type ledger struct {
	mu     sync.Mutex
	slots  []slot
	free   []int
	serial uint64
	// wrote, if anyone waits, is closed when a write ends.
	wrote chan struct{}

	lastSuccess  time.Time
	failingSince time.Time
}

type slot struct {
	kind   kind
	serial uint64
	began  time.Time
	// doomed says that the caller's time was up before the store was asked.
	doomed bool
}

// begin must come before the route is read, or settle could miss the call.
func (l *ledger) begin(ctx context.Context, k kind) (call int) {
	s := slot{kind: k, began: time.Now(), doomed: ctx.Err() != nil}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.free) == 0 {
		l.free, l.slots = append(l.free, len(l.slots)), append(l.slots, slot{})
	}
	call, l.free = l.free[len(l.free)-1], l.free[:len(l.free)-1]
	l.serial++
	s.serial = l.serial
	l.slots[call] = s
	return call
}

func (l *ledger) end(call int, result outcome) {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.slots[call]
	l.slots[call], l.free = slot{}, append(l.free, call)
	switch {
	case result == succeeded:
		l.lastSuccess, l.failingSince = now, time.Time{}
	case result == failed && !s.doomed:
		if since := l.unansweredSince(s); l.failingSince.IsZero() || since.Before(l.failingSince) {
			l.failingSince = since
		}
	}
	if s.kind == writing && l.wrote != nil {
		close(l.wrote)
		l.wrote = nil
	}
}

func (l *ledger) unansweredSince(s slot) time.Time {
	if s.began.After(l.lastSuccess) {
		return s.began
	}
	return l.lastSuccess
}

func (l *ledger) failingFor() (longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if !l.failingSince.IsZero() {
		longest = now.Sub(l.failingSince)
	}
	for _, s := range l.slots {
		if waited := now.Sub(l.unansweredSince(s)); s.kind != vacant && waited >= hangLimit {
			longest = max(longest, waited)
		}
	}
	return longest
}

func (l *ledger) settle(ctx context.Context) error {
	l.mu.Lock()
	last := l.serial
	for slices.ContainsFunc(l.slots, func(s slot) bool { return s.kind == writing && s.serial <= last }) {
		if l.wrote == nil {
			l.wrote = make(chan struct{})
		}
		wrote := l.wrote
		l.mu.Unlock()
		select {
		case <-wrote:
		case <-ctx.Done():
			return ended(ctx)
		}
		l.mu.Lock()
	}
	l.mu.Unlock()
	return nil
}
