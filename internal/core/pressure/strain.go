package pressure

import "time"

// The problems of a host that runs on, but is held back by one of its [limits].
const (
	ProcessLimit = "process-limit"
	CPULimit     = "cpu-limit"
)

// cpuSpan is the shortest time over which a host's use of the CPU is judged, since every start and many requests use up a period or two.
const cpuSpan = 10 * time.Second

// Throttling follows how long a host has been held to its [limits] cpu.
type Throttling struct {
	// Since is the start of the present span, and Before the host's total by then.
	Since  time.Time
	Before time.Duration
}

// Next takes the host's total. It reports whether a span has ended in half of which the host was held back.
func (t Throttling) Next(now time.Time, total time.Duration) (next Throttling, held bool) {
	span := now.Sub(t.Since)
	if span < cpuSpan {
		return t, false
	}
	return Throttling{Since: now, Before: total}, total-t.Before >= span/2
}
