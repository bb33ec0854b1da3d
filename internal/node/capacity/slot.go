package capacity

import (
	"slices"
	"time"
)

// Tenant is a host that is awake. The pool calls Quiet, Yield and Abort under its lock, so they must not block.
type Tenant interface {
	// Quiet is the time since the host was last in use, and zero if it cannot sleep now.
	Quiet() time.Duration
	// Yield asks the host to sleep. The host answers with Stopping, or with Serve if it will not.
	Yield()
	// Abort kills the host for its use of memory. Stopping follows.
	Abort(message string)
	// Memory and Busy read files, so they are called outside the lock. A host that is busy would not yield.
	Memory() int64
	// ProportionalMemory is a Memory that is exact for forked processes too, and slower.
	ProportionalMemory() int64
	Busy() bool
}

// Slot is one host's place in the pool, or in the queue for it.
type Slot struct {
	pool    *Pool
	app     string
	granted chan struct{}

	// The pool's lock guards the rest.
	// first is the first reading of this wake, or zero. growing is set if the latest was well above the one before.
	memory, first int64
	growing       bool
	// rest follows the host's hibernation, and hibernated is set once the host has called that complete.
	rest             rest
	hibernated       bool
	hibernatingSince time.Time
	awakeMemory      int64
	// declared is the host's own limit on memory, or zero.
	declared                 int64
	tenant                   Tenant
	busy                     bool
	quiet                    time.Duration
	leaving, asked, measured time.Time
	since                    time.Time
}

// Granted is closed once the host may start.
func (s *Slot) Granted() <-chan struct{} { return s.granted }

// Serve says that the host is awake, and stays so.
func (s *Slot) Serve(tenant Tenant) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.tenant == nil {
		s.since, s.busy, s.first = time.Now(), false, 0
	}
	s.tenant, s.leaving = tenant, time.Time{}
	if !p.measuring {
		p.measuring = true
		time.AfterFunc(measureEvery, p.measure)
	}
}

func (s *Slot) yield(now time.Time) {
	s.leaving, s.asked = now, now
	s.tenant.Yield()
}

// Declare replaces the host's own limit on memory, for a wake that keeps the slot of the one before.
func (s *Slot) Declare(limit int64) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.declared = limit
}

// Stopping says that the host's processes are ending, and whether that is because it was asked to yield.
func (s *Slot) Stopping(yielded bool) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.tenant = nil
	if yielded {
		s.pool.evictions++
	}
}

// Leave gives up the slot, or the place in the queue. It may be repeated.
func (s *Slot) Leave() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, admitted := p.admitted[s]; admitted {
		delete(p.admitted, s)
		p.memory -= s.memory
	} else if i := slices.Index(p.waiting, s); i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
	}
	p.admit()
}
