package hostdata

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
)

func (d *Data) register() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[d.ref.Incarnation] = d
}

// Release ends the use of data whose record says that it is stopped.
func (d *Data) Release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open[d.ref.Incarnation] != d {
		return
	}
	delete(d.open, d.ref.Incarnation)
	d.stopped[d.ref.Incarnation] = d.ref
	d.sleepers.remove(d.ref)
	if d.record.Position.Epoch > 0 {
		d.sleepers.put(d.ref.Incarnation, sleeper{name: d.ref.Name, bytes: d.record.Bytes, used: time.Now().UnixMicro()})
		wait.Signal(d.attention)
	}
}

// Attention delivers a value when Relieve or Damaged may have something new.
func (m *Manager) Attention() <-chan struct{} { return m.attention }

// Relieve calls evict for sleepers, least recently used first, until their size and
// the free space are within the limits. limit names the flag that forces the eviction.
func (m *Manager) Relieve(ctx context.Context, evict func(ref state.HostRef, limit string) error) {
	// A spare copy is only a cache, so it goes before any sleeper's.
	m.removeSpares(ctx, func(string, time.Duration) bool { return m.shortOfSpace() })
	m.dropAside(func(incarnation string) bool {
		remains, _ := m.cfg.Cluster.State().RemainsOf(incarnation)
		return remains.Deleted
	})
	size := m.sleepingBytes()
	if m.pressure(size) == "" {
		return
	}
	all := m.evictable()
	for _, incarnation := range slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Compare(all[a].used, all[b].used) }) {
		limit := m.pressure(size)
		if ctx.Err() != nil || limit == "" {
			return
		}
		if s := all[incarnation]; evict(state.HostRef{Name: s.name, Incarnation: incarnation}, limit) == nil {
			size -= s.bytes
			m.metrics.evictions.Inc()
		}
	}
}

// pressure returns the flag of the limit that is exceeded while sleepers use so many bytes, or "".
func (m *Manager) pressure(size int64) string {
	switch {
	case size > m.cfg.Limits.SleepingBytes:
		return "--max-sleeping-disk"
	case m.shortOfSpace():
		return "--min-free-disk"
	}
	return ""
}

// shortOfSpace reports whether less is free than --min-free-disk, or the inodes are low.
func (m *Manager) shortOfSpace() bool {
	return m.freeBytes() < m.cfg.Limits.FreeBytes || m.inodes().Low()
}

// sleepingBytes leaves out the sleepers whose data has been opened since.
func (m *Manager) sleepingBytes() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	size := m.sleepers.bytes
	for incarnation := range m.open {
		size -= m.sleepers.all[incarnation].bytes
	}
	return size
}

func (m *Manager) evictable() map[string]sleeper {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := maps.Clone(m.sleepers.all)
	for incarnation := range m.open {
		delete(all, incarnation)
	}
	return all
}

func (m *Manager) freeBytes() int64 { return m.space().Free }
