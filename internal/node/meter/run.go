package meter

import (
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/usage"
)

// countedLapse is the part of a lease's lapse that counts as awake time. After it another node may run the host, and count that.
const countedLapse = 5 * time.Second

// Lease is this node's permission to run a host.
type Lease interface {
	LapsedFor() time.Duration
}

// Processes are those of one run.
type Processes interface {
	// Usage returns all the CPU time that they have used, and their memory now, or as it was before they ended.
	Usage() (cpu time.Duration, memory int64)
}

// runningHost has two runs while a new build overlaps the old one, and is awake only once.
type runningHost struct {
	host  usage.Host
	lease Lease
	runs  []*Run
	// upTo is the time up to which awake time has been counted.
	upTo time.Time
}

// leased returns how much of the time that has just elapsed counts under the host's lease.
func (h *runningHost) leased(elapsed time.Duration) time.Duration {
	uncounted := max(h.lease.LapsedFor()-countedLapse, 0)
	return max(elapsed-uncounted, 0)
}

// Run meters the processes of one wake. The Meter's mu guards its fields. A nil Run counts nothing.
type Run struct {
	meter     *Meter
	of        *runningHost
	processes Processes
	// cpu has been counted, and so has memory up to the time upTo.
	cpu               time.Duration
	upTo              time.Time
	hibernated, ended bool
}

// Start begins to meter processes of a host. End must follow.
func (m *Meter) Start(c *claim.Claim, processes Processes, lease Lease) *Run {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.running[c.Incarnation]
	if h == nil {
		h = &runningHost{host: usage.HostOf(c)}
		m.running[c.Incarnation] = h
	}
	m.countAwake(h)
	h.lease = lease
	r := &Run{meter: m, of: h, processes: processes, upTo: time.Now()}
	h.runs = append(h.runs, r)
	return r
}

// Hibernate stops the count of awake time and memory, until Resume.
func (r *Run) Hibernate() { r.sample(func() { r.hibernated = true }) }

// Resume undoes Hibernate. It reads no file, since a request waits for it.
func (r *Run) Resume() {
	if r == nil {
		return
	}
	r.meter.mu.Lock()
	defer r.meter.mu.Unlock()
	r.meter.countAwake(r.of)
	r.hibernated, r.upTo = false, time.Now()
}

// End counts what is left of processes that have ended.
func (r *Run) End() {
	r.sample(func() {
		r.ended = true
		r.of.runs = slices.DeleteFunc(r.of.runs, func(other *Run) bool { return other == r })
		if len(r.of.runs) == 0 {
			delete(r.meter.running, r.of.host.Incarnation)
		}
	})
}

// sample counts the time since the last sample, at the memory that it finds. It then calls change with mu locked.
func (r *Run) sample(change func()) {
	if r == nil {
		return
	}
	cpu, memory := r.processes.Usage()
	m := r.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.ended {
		return
	}
	m.countAwake(r.of)
	now := time.Now()
	counts := usage.Counts{CPUMicros: max(cpu-r.cpu, 0).Microseconds()}
	if !r.hibernated {
		counts.MemoryByteSeconds = int64(float64(memory) * r.of.leased(now.Sub(r.upTo)).Seconds())
	}
	m.count(r.of.host, counts)
	r.cpu, r.upTo = max(cpu, r.cpu), now
	change()
}

// countAwake precedes each change to a host's runs. The caller has locked mu.
func (m *Meter) countAwake(h *runningHost) {
	if !slices.ContainsFunc(h.runs, func(r *Run) bool { return !r.hibernated }) {
		h.upTo = time.Now()
		return
	}
	awake := time.Since(h.upTo).Truncate(time.Millisecond)
	h.upTo = h.upTo.Add(awake)
	m.count(h.host, usage.Counts{AwakeMillis: h.leased(awake).Milliseconds()})
}

func (m *Meter) collectRuns() {
	var runs []*Run
	m.mu.Lock()
	for _, h := range m.running {
		for _, r := range h.runs {
			if !r.hibernated {
				runs = append(runs, r)
			}
		}
	}
	m.mu.Unlock()
	for _, r := range runs {
		r.sample(func() {})
	}
}
