package capacity

import (
	"cmp"
	"time"
)

const (
	// A host that has just woken is measured every measureEvery. Once it has been
	// awake for remeasureEvery, it is measured at that longer interval.
	measureEvery   = time.Second
	remeasureEvery = 10 * time.Second
	// idleShare keeps measuring to a small part of one core, however many hosts there are.
	idleShare = 50
)

type reading struct {
	memory int64
	busy   bool
}

// measure measures the hosts that are due. It repeats for as long as any host is awake.
func (p *Pool) measure() {
	began := time.Now()
	due := map[*Slot]Tenant{}
	p.mu.Lock()
	// Whether a host is busy only matters to Full, so a pool with space does not ask.
	tight := len(p.waiting) > 0 || !p.fits(len(p.admitted)+1, p.memory)
	for s := range p.admitted {
		if s.tenant != nil && (s.busy || began.Sub(s.since) < remeasureEvery || began.Sub(s.measured) >= remeasureEvery) {
			due[s] = s.tenant
		}
	}
	p.mu.Unlock()

	found := make(map[*Slot]reading, len(due))
	for s, tenant := range due {
		found[s] = reading{memory: tenant.Memory(), busy: tight && tenant.Busy()}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for s, read := range found {
		s.busy = read.busy
		if _, admitted := p.admitted[s]; admitted && read.memory > 0 {
			p.memory += read.memory - s.memory
			s.memory, s.measured, p.appMemory[s.app] = read.memory, began, read.memory
		}
	}
	for _, s := range p.waiting {
		s.memory = cmp.Or(p.appMemory[s.app], s.memory)
	}
	p.admit()
	p.measuring = len(p.admitted) > 0
	if p.measuring {
		time.AfterFunc(max(measureEvery, idleShare*time.Since(began)), p.measure)
	}
}
