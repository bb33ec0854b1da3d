package capacity

import (
	"slices"
	"time"
)

// Tenant is a host that is awake. The room calls Quiet and Yield under its lock, so they must not block.
type Tenant interface {
	// Quiet is the time since the host was last in use, and zero if it cannot sleep now.
	Quiet() time.Duration
	// Yield asks it to sleep. It answers with Stopping, or with Serve if it will not.
	Yield()
	// Memory and Busy read files, so they are called outside the lock. A host that is busy would not yield.
	Memory() int64
	Busy() bool
}

// Slot is one host's place in the room, or in the queue for it.
type Slot struct {
	room    *Pool
	app     string
	granted chan struct{}

	// The room's lock guards the rest.
	memory                   int64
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
	r := s.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.tenant == nil {
		s.since, s.busy = time.Now(), false
	}
	s.tenant, s.leaving = tenant, time.Time{}
	if !r.weighed {
		r.weighed = true
		time.AfterFunc(weighEvery, r.weigh)
	}
}

// Stopping says that the host's processes are ending, and whether that is because it was asked to yield.
func (s *Slot) Stopping(yielded bool) {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	if s.tenant = nil; yielded {
		s.room.evictions++
	}
}

// Leave gives up the seat, or the place in the queue. It may be repeated.
func (s *Slot) Leave() {
	r := s.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, seated := r.seated[s]; seated {
		delete(r.seated, s)
		r.memory -= s.memory
	} else if i := slices.Index(r.waiting, s); i >= 0 {
		r.waiting = slices.Delete(r.waiting, i, i+1)
	}
	r.settle()
}
