package host

import (
	"maps"
	"slices"
	"sync"
	"time"

	"torpor/internal/core/state"
)

const (
	// keptWakes is how many of its latest wakes a node remembers.
	keptWakes = 256
	// maxSuspects bounds the sleepers whose records one census reads.
	maxSuspects = 5000
	// sweepEvery is the least time between two scans of all sleeping hosts' records. A scan runs only during a census.
	sweepEvery = 10 * time.Minute
)

// recent lets a node take its census without reading every sleeper's record. The zero value is empty.
type recent struct {
	mu sync.Mutex
	// suspects has the hosts that may be in trouble, each with the number of its latest report.
	suspects map[state.HostRef]uint64
	reports  uint64
	swept    time.Time
	wakes    []TimedWake
	woken    int
}

func (m *recent) suspect(ref state.HostRef) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.suspects == nil {
		m.suspects = map[state.HostRef]uint64{}
	}
	m.reports++
	if len(m.suspects) < maxSuspects || m.suspects[ref] != 0 {
		m.suspects[ref] = m.reports
	}
}

// forget drops a suspect, unless it was reported again after the given report.
func (m *recent) forget(ref state.HostRef, report uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.suspects[ref] == report {
		delete(m.suspects, ref)
	}
}

func (m *recent) woke(e *entry, took time.Duration) {
	wake := TimedWake{Host: e.ref.Name, App: e.app, At: time.Now(), Took: took}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.wakes) < keptWakes {
		m.wakes = append(m.wakes, wake)
	} else {
		m.wakes[m.woken%keptWakes] = wake
	}
	m.woken++
}

func (m *recent) read() (map[state.HostRef]uint64, []TimedWake) {
	m.mu.Lock()
	defer m.mu.Unlock()
	suspects := make(map[state.HostRef]uint64, len(m.suspects))
	maps.Copy(suspects, m.suspects)
	return suspects, slices.Clone(m.wakes)
}

// beginSweep reports whether a sweep is due, and notes that it has begun.
func (m *recent) beginSweep() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	due := m.swept.IsZero() || time.Since(m.swept) >= sweepEvery
	if due {
		m.swept = time.Now()
	}
	return due
}
