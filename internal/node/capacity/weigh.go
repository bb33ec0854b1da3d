package capacity

import (
	"cmp"
	"time"
)

const (
	// A host is measured every weighEvery while it is young, and afterwards every oldEvery.
	weighEvery = time.Second
	oldEvery   = 10 * time.Second
	// idleShare keeps measuring to a small part of one core, however many hosts there are.
	idleShare = 50
)

type reading struct {
	memory int64
	busy   bool
}

// weigh measures the hosts that are due. It goes on for as long as any is awake.
func (r *Pool) weigh() {
	began := time.Now()
	due := map[*Slot]Tenant{}
	r.mu.Lock()
	// Whether a host is busy only matters to Full, so a room with space does not ask.
	tight := len(r.waiting) > 0 || !r.fits(len(r.seated)+1, r.memory)
	for s := range r.seated {
		if s.tenant != nil && (s.busy || began.Sub(s.since) < oldEvery || began.Sub(s.measured) >= oldEvery) {
			due[s] = s.tenant
		}
	}
	r.mu.Unlock()

	found := make(map[*Slot]reading, len(due))
	for s, tenant := range due {
		found[s] = reading{memory: tenant.Memory(), busy: tight && tenant.Busy()}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for s, read := range found {
		s.busy = read.busy
		if _, seated := r.seated[s]; seated && read.memory > 0 {
			r.memory += read.memory - s.memory
			s.memory, s.measured, r.usual[s.app] = read.memory, began, read.memory
		}
	}
	for _, s := range r.waiting {
		s.memory = cmp.Or(r.usual[s.app], s.memory)
	}
	r.settle()
	if r.weighed = len(r.seated) > 0; r.weighed {
		time.AfterFunc(max(weighEvery, idleShare*time.Since(began)), r.weigh)
	}
}
