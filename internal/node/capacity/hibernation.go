package capacity

import (
	"cmp"
	"slices"
	"time"
)

// rest is how far a host has hibernated, as far as the pool knows.
type rest int

const (
	running rest = iota
	// hibernating lasts until the host has been measured afterwards.
	hibernating
	inMemory
	inSwap
)

// Hibernation says whether the host has begun to hibernate, and whether that is complete.
func (s *Slot) Hibernation(begun, complete bool) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !begun && s.rest != running:
		// What it had before is the best guess until the next reading.
		p.memory += s.awakeMemory - s.memory
		s.rest, s.memory, s.hibernated = running, s.awakeMemory, false
		p.admit()
	case begun && s.rest == running:
		s.rest, s.awakeMemory, s.hibernatingSince = hibernating, s.memory, time.Now()
	}
	if complete && !s.hibernated && s.tenant != nil {
		s.hibernated = true
		go s.measureHibernated(s.tenant, s.hibernatingSince)
	}
}

func (s *Slot) measureHibernated(tenant Tenant, since time.Time) {
	memory, p := tenant.ProportionalMemory(), s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, admitted := p.admitted[s]; !admitted || s.rest != hibernating || !s.hibernatingSince.Equal(since) {
		return
	}
	p.memory += memory - s.memory
	s.memory, s.rest = memory, inMemory
	// The host may not have been measured while it was awake.
	const little = 1 << 20
	if memory < max(s.awakeMemory/4, little) {
		s.rest = inSwap
	}
	p.admit()
}

// HibernatedMemory returns the part of the pool's memory that hibernated hosts keep.
func (p *Pool) HibernatedMemory() (bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.admitted {
		if s.rest == inMemory || s.rest == inSwap {
			bytes += s.memory
		}
	}
	return bytes
}

// ShortOfSlots reports whether the pool lacks more than memory.
func (p *Pool) ShortOfSlots() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shortOfSlots()
}

func (p *Pool) shortOfSlots() bool { return len(p.admitted)+len(p.waiting) > p.limits.Awake }

// pagingTimeout is how long a host that hibernates counts as having given up its memory.
const pagingTimeout = 30 * time.Second

func (s *Slot) paging(now time.Time) bool {
	return s.rest == hibernating && now.Sub(s.hibernatingSince) < pagingTimeout
}

// toStop orders idle hosts for a pool that has so much memory too many. Hibernated ones go first. Those in
// swap free little, so for memory alone they go last, and only if that is enough.
func (p *Pool) toStop(idle []*Slot, excess int64, now time.Time) []*Slot {
	// Only memory is worth waiting for: a host that has hibernated gives up its slot even before it is measured.
	idle = slices.DeleteFunc(idle, func(s *Slot) bool { return s.paging(now) && (!s.hibernated || !p.shortOfSlots()) })
	ranks := map[rest]int{running: 1}
	if !p.shortOfSlots() {
		ranks[inSwap] = 2
		for _, s := range idle {
			excess -= s.memory
		}
		idle = slices.DeleteFunc(idle, func(s *Slot) bool { return excess > 0 && s.rest == inSwap })
	}
	slices.SortStableFunc(idle, func(a, b *Slot) int { return cmp.Compare(ranks[a.rest], ranks[b.rest]) })
	return idle
}
