// Package capacity admits wakes to a node. When it is full, the least recently
// used idle host is asked to sleep; with none idle, wakes wait their turn.
package capacity

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// leastQuiet spares a host whose next request is on its way from another node.
	leastQuiet = 10 * time.Millisecond
	lookEvery  = 10 * time.Millisecond
	// leavePatience is how long a host that is stopping counts as gone. One that hangs must not hold others up.
	leavePatience = time.Second
	// askAgainAfter is the pause before a host that has declined to sleep is asked again.
	askAgainAfter = time.Second
)

// Limits bound what is awake at once.
type Limits struct {
	Awake int
	// Memory is in bytes. A host is let in alone whatever its size.
	Memory int64
}

// Pool is one node's.
type Pool struct {
	limits Limits

	mu      sync.Mutex
	seated  map[*Slot]struct{}
	waiting []*Slot
	memory  int64
	// usual is what one of each app's hosts was last seen to use.
	usual            map[string]int64
	looking, weighed bool
	evictions        uint64
}

// New returns an empty room.
func New(limits Limits) *Pool {
	return &Pool{limits: limits, seated: map[*Slot]struct{}{}, usual: map[string]int64{}}
}

// Ask queues for a seat, and never blocks. guess is the host's memory, until one of its app's has been measured.
func (r *Pool) Ask(app string, guess int64) *Slot {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &Slot{room: r, app: app, memory: cmp.Or(r.usual[app], guess), granted: make(chan struct{})}
	r.waiting = append(r.waiting, s)
	r.settle()
	return s
}

// Usage is how a room stands.
type Usage struct {
	Awake, Waiting int
	Memory         int64
	// Evictions counts the hosts that went to sleep to make room.
	Evictions uint64
}

// Usage returns how the room stands.
func (r *Pool) Usage() Usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Usage{Awake: len(r.seated), Waiting: len(r.waiting), Memory: r.memory, Evictions: r.evictions}
}

// Full reports whether one more wake would have to wait for a host that is in use.
func (r *Pool) Full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var next int64
	if len(r.waiting) > 0 {
		next = r.waiting[0].memory
	}
	return !r.fits(len(r.seated)+1, r.memory+next) && !slices.ContainsFunc(r.idle(time.Now()), func(s *Slot) bool { return !s.busy })
}

func (r *Pool) fits(hosts int, memory int64) bool {
	return hosts <= r.limits.Awake && (memory <= r.limits.Memory || hosts <= 1)
}

// settle seats the waiters that fit, in order, and makes room for the rest.
func (r *Pool) settle() {
	for len(r.waiting) > 0 && r.fits(len(r.seated)+1, r.memory+r.waiting[0].memory) {
		s := r.waiting[0]
		r.waiting = r.waiting[1:]
		r.seated[s], r.memory = struct{}{}, r.memory+s.memory
		close(s.granted)
	}
	if crowded := len(r.waiting) > 0 || !r.fits(len(r.seated), r.memory); crowded && !r.looking {
		r.looking = true
		r.evict()
		// Nothing tells the room when a host falls idle, since that would be on every request's path.
		time.AfterFunc(lookEvery+time.Duration(len(r.seated))*10*time.Microsecond, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.looking = false
			r.settle()
		})
	}
}

// evict asks as many idle hosts to sleep as the limits call for.
func (r *Pool) evict() {
	now := time.Now()
	hosts, memory := len(r.seated)+len(r.waiting), r.memory
	for _, s := range r.waiting {
		memory += s.memory
	}
	for s := range r.seated {
		if now.Sub(s.leaving) < leavePatience {
			hosts, memory = hosts-1, memory-s.memory
		}
	}
	for _, s := range r.idle(now) {
		if r.fits(hosts, memory) {
			return
		}
		hosts, memory = hosts-1, memory-s.memory
		s.leaving, s.asked = now, now
		s.tenant.Yield()
	}
}

// idle returns the seats whose hosts could sleep, the least recently used first.
func (r *Pool) idle(now time.Time) (seats []*Slot) {
	for s := range r.seated {
		if s.tenant == nil || now.Sub(s.asked) < askAgainAfter {
			continue
		}
		// Declining counts as use. Otherwise enough busy hosts would take turns at being asked, and an idle one never be.
		if s.quiet = min(s.tenant.Quiet(), now.Sub(s.asked)); s.quiet >= leastQuiet {
			seats = append(seats, s)
		}
	}
	slices.SortFunc(seats, func(a, b *Slot) int { return cmp.Compare(b.quiet, a.quiet) })
	return seats
}
