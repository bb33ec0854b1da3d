// Package capacity admits wakes to a node. When it is full, the least recently
// used idle host is asked to sleep; with none idle, wakes wait their turn.
// A host that is itself the cause of a shortage of memory is ended first.
package capacity

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// minIdle is how long a host must be unused to count as idle.
	// It spares a host whose next request is on its way from another node.
	minIdle = 10 * time.Millisecond
	// retryEvery is how often a full pool looks for idle hosts.
	retryEvery = 10 * time.Millisecond
	// stopTimeout is how long a host that is stopping counts as gone. A host that hangs must not block other wakes.
	stopTimeout = time.Second
	// askAgainAfter is the pause before a host that has declined to sleep is asked again.
	askAgainAfter = time.Second
)

// Limits bound what is awake at once.
type Limits struct {
	Awake int
	// Memory is in bytes. A lone host is admitted whatever its size.
	Memory int64
}

// Pool has a node's slots: one for each host that is awake.
type Pool struct {
	limits Limits

	mu       sync.Mutex
	admitted map[*Slot]struct{}
	waiting  []*Slot
	memory   int64
	// appMemory is what the latest measurement of any host of each app says of the others.
	appMemory map[string]int64
	// retrying and measuring are set while the timer of admit, or of measure, runs.
	retrying, measuring bool
	evictions           uint64
}

// New returns an empty pool.
func New(limits Limits) *Pool {
	return &Pool{limits: limits, admitted: map[*Slot]struct{}{}, appMemory: map[string]int64{}}
}

// Ask queues for a slot, and never blocks. declared is the host's own limit, and is taken as
// its memory until a host of the same app has been measured.
func (p *Pool) Ask(app string, declared int64) *Slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &Slot{pool: p, app: app, declared: declared, memory: cmp.Or(p.appMemory[app], declared), granted: make(chan struct{})}
	p.waiting = append(p.waiting, s)
	p.admit()
	return s
}

// Usage is a snapshot of a pool.
type Usage struct {
	Awake, Waiting int
	Memory         int64
	// Evictions counts the hosts that went to sleep to free a slot or memory.
	Evictions uint64
}

// Usage returns a snapshot of the pool.
func (p *Pool) Usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Usage{Awake: len(p.admitted), Waiting: len(p.waiting), Memory: p.memory, Evictions: p.evictions}
}

// Full reports whether one more wake would have to wait for a host that is in use.
func (p *Pool) Full() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	var next int64
	if len(p.waiting) > 0 {
		next = p.waiting[0].memory
	}
	return !p.fits(len(p.admitted)+1, p.memory+next) && !slices.ContainsFunc(p.idle(time.Now()), func(s *Slot) bool { return !s.busy })
}

func (p *Pool) fits(hosts int, memory int64) bool {
	return hosts <= p.limits.Awake && (memory <= p.limits.Memory || hosts <= 1)
}

// admit grants slots to the waiters that fit, in order, and evicts idle hosts for the rest.
func (p *Pool) admit() {
	for len(p.waiting) > 0 && p.fits(len(p.admitted)+1, p.memory+p.waiting[0].memory) {
		s := p.waiting[0]
		p.waiting = p.waiting[1:]
		p.admitted[s], p.memory = struct{}{}, p.memory+s.memory
		close(s.granted)
	}
	if crowded := len(p.waiting) > 0 || !p.fits(len(p.admitted), p.memory); crowded && !p.retrying {
		p.retrying = true
		p.evict()
		// Nothing tells the pool when a host falls idle, since that would be on every request's path.
		time.AfterFunc(retryEvery+time.Duration(len(p.admitted))*10*time.Microsecond, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.retrying = false
			p.admit()
		})
	}
}

// evict asks as many idle hosts to sleep as the limits call for.
func (p *Pool) evict() {
	now := time.Now()
	idle := p.idle(now)
	p.endCause(now, len(idle) > 0)
	hosts, memory := len(p.admitted)+len(p.waiting), p.memory
	for _, s := range p.waiting {
		memory += s.memory
	}
	for s := range p.admitted {
		if now.Sub(s.leaving) < stopTimeout {
			hosts, memory = hosts-1, memory-s.memory
		} else if s.paging(now) {
			memory -= s.memory
		}
	}
	for _, s := range p.toStop(idle, memory-p.limits.Memory, now) {
		if p.fits(hosts, memory) {
			return
		}
		if s.tenant != nil && !s.asked.Equal(now) {
			hosts, memory = hosts-1, memory-s.memory
			s.yield(now)
		}
	}
}

// idle returns the slots whose hosts could sleep, the least recently used first.
func (p *Pool) idle(now time.Time) (slots []*Slot) {
	for s := range p.admitted {
		if s.tenant == nil || now.Sub(s.asked) < askAgainAfter {
			continue
		}
		// Declining counts as use. Otherwise, with enough busy hosts, only they would be asked, and never an idle one.
		s.quiet = min(s.tenant.Quiet(), now.Sub(s.asked))
		if s.quiet >= minIdle {
			slots = append(slots, s)
		}
	}
	slices.SortFunc(slots, func(a, b *Slot) int { return cmp.Compare(b.quiet, a.quiet) })
	return slots
}
