package capacity

import (
	"cmp"
	"time"

	"torpor/internal/core/pressure"
)

const (
	// A host that has just woken, is in use or is growing is measured every measureEvery, and any other every remeasureEvery.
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
		if s.tenant != nil && s.rest == running && s.due(began) {
			due[s] = s.tenant
		}
	}
	p.mu.Unlock()

	found := make(map[*Slot]reading, len(due))
	for s, tenant := range due {
		memory := tenant.Memory()
		if memory > pressure.Suspect(p.limits.Memory) {
			memory = tenant.ProportionalMemory()
		}
		found[s] = reading{memory: memory, busy: tight && tenant.Busy()}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for s, read := range found {
		s.busy = read.busy
		if _, admitted := p.admitted[s]; admitted && s.tenant == due[s] && s.rest == running && read.memory > 0 {
			p.memory += read.memory - s.memory
			s.growing = read.memory > s.memory+s.memory/16
			s.memory, s.first, s.measured = read.memory, cmp.Or(s.first, read.memory), began
			p.appMemory[s.app] = pressure.Resident{Now: s.memory, First: s.first}.Typical()
		}
	}
	p.guessAgain()
	p.admit()
	p.measuring = len(p.admitted) > 0
	if p.measuring {
		// A reading is slowest when memory is short, which is when the next one matters.
		time.AfterFunc(min(max(measureEvery, idleShare*time.Since(began)), 2*measureEvery), p.measure)
	}
}

func (s *Slot) due(now time.Time) bool {
	unmeasured := now.Sub(s.measured)
	active := s.busy || s.growing || s.tenant.Quiet() < unmeasured
	return active || now.Sub(s.since) < remeasureEvery || unmeasured >= remeasureEvery
}

// guessAgain gives the wakes that wait the latest guess for their apps.
func (p *Pool) guessAgain() {
	for _, s := range p.waiting {
		s.memory = cmp.Or(p.appMemory[s.app], s.declared)
	}
}
