package capacity

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"torpor/internal/core/pressure"
)

// inUseFor is how long a host counts as in use after a request.
const inUseFor = time.Second

// endCause ends the host that is the cause of a shortage of memory, if there is one, so that its neighbours need not sleep.
func (p *Pool) endCause(now time.Time, anyIdle bool) {
	if p.memory <= p.limits.Memory {
		return
	}
	facts := pressure.Memory{Limit: p.limits.Memory, Waiting: len(p.waiting) > 0, AnyIdle: anyIdle}
	var slots []*Slot
	for s := range p.admitted {
		if s.tenant == nil || now.Sub(s.leaving) < stopTimeout {
			continue
		}
		resident := pressure.Resident{Now: s.memory, First: s.first, Declared: s.declared, InUse: s.inUse(now)}
		if s.first == 0 {
			// A guess is no evidence against a host.
			resident.Declared = s.memory
		}
		slots, facts.Hosts = append(slots, s), append(facts.Hosts, resident)
	}
	i, found := facts.Cause()
	if !found {
		return
	}
	s := slots[i]
	if !s.inUse(now) {
		s.yield(now)
		return
	}
	s.tenant.Abort(fmt.Sprintf("the app was killed because the node is over --max-memory (%s): it had grown from %s to %s",
		size(p.limits.Memory), size(s.first), size(s.memory)))
	// The memory is free at once, though the stop may take a while to save.
	p.memory -= s.memory
	s.memory, s.tenant, s.leaving = 0, nil, now
	delete(p.appMemory, s.app)
	p.guessAgain()
}

// inUse also counts a host that has just declined to sleep.
func (s *Slot) inUse(now time.Time) bool {
	return s.busy || now.Sub(s.asked) < 2*askAgainAfter || s.tenant.Quiet() < inUseFor
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
