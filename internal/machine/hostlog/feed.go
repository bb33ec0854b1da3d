package hostlog

import (
	"hash/maphash"
	"sync"
	"time"

	"torpor/internal/machine/wait"
)

const (
	// maxPending bounds the bytes that wait in memory for one follower. What comes after them is read from the disk.
	maxPending = 1 << 20
	// lineOverhead is about what a waiting line takes besides its text.
	lineOverhead = 100
	// tick is the precision of a record's time.
	tick = time.Microsecond
)

// Origin is one host's log on this node.
type Origin struct{ Host, Incarnation, Dir string }

// HostLine is a line with the name of its host.
type HostLine struct {
	Time               time.Time
	Host, Source, Text string
}

// Feed orders the writes to all logs of a node, and hands them to followers.
// Each write gets a time of its own, so a time is a position in all logs at once.
// The zero value works.
type Feed struct {
	// writing has the locks of the logs. A write has its log's from before it gets its time until it is in the file.
	writing [256]sync.Mutex

	mu        sync.Mutex
	last      time.Time
	followers map[*follower]struct{}
}

// follower is one reader of new lines. The Feed's mutex guards its fields.
type follower struct {
	includes func(Origin) bool
	ready    chan struct{}
	pending  []HostLine
	bytes    int
	// missed has the time of each log's first write that found no space. All of those are later than pending.
	missed map[Origin]time.Time
}

var lockSeed = maphash.MakeSeed()

// Log returns a host's log, whose two files together take at most maxBytes.
func (f *Feed) Log(origin Origin, maxBytes int64) *Log {
	lock := &f.writing[maphash.String(lockSeed, origin.Dir)%uint64(len(f.writing))]
	return &Log{feed: f, origin: origin, fileBytes: maxBytes / 2, mu: lock}
}

// nextTime needs the mutex. It follows a clock that is set back by more than a second.
func (f *Feed) nextTime() time.Time {
	now := time.Now().UTC().Truncate(tick)
	if !now.After(f.last) && f.last.Sub(now) < time.Second {
		now = f.last.Add(tick)
	}
	f.last = now
	return now
}

func (f *Feed) now() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.nextTime()
}

// publish returns the time of a write. It waits for no follower.
func (f *Feed) publish(origin Origin, source string, texts []string) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := f.nextTime()
	for to := range f.followers {
		if to.includes(origin) {
			to.add(origin, at, source, texts)
		}
	}
	return at
}

func (w *follower) add(origin Origin, at time.Time, source string, texts []string) {
	if w.bytes < maxPending {
		for _, text := range texts {
			w.pending = append(w.pending, HostLine{Time: at, Host: origin.Host, Source: source, Text: text})
			w.bytes += len(text) + lineOverhead
		}
	} else if _, known := w.missed[origin]; !known {
		w.missed[origin] = at
	}
	wait.Signal(w.ready)
}

// follow returns a follower that gets every write after the time since.
func (f *Feed) follow(includes func(Origin) bool) (w *follower, since time.Time) {
	w = &follower{includes: includes, ready: make(chan struct{}, 1), missed: map[Origin]time.Time{}}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.followers == nil {
		f.followers = map[*follower]struct{}{}
	}
	f.followers[w] = struct{}{}
	return w, f.nextTime()
}

func (f *Feed) unfollow(w *follower) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.followers, w)
}

// take empties a follower, which then gets every write after the time until.
func (f *Feed) take(w *follower) (pending []HostLine, missed map[Origin]time.Time, until time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	pending, missed = w.pending, w.missed
	w.pending, w.bytes, w.missed = nil, 0, map[Origin]time.Time{}
	return pending, missed, f.nextTime()
}

// awaitWrites returns once every write that has its time is in its file.
func (f *Feed) awaitWrites() {
	for i := range f.writing {
		f.writing[i].Lock()
		f.writing[i].Unlock() //nolint:staticcheck // getting the lock is the wait
	}
}
