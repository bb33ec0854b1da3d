package hostdata

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/state"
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
	d.sleepers.remove(d.ref)
	if d.record.Position.Epoch > 0 {
		d.sleepers.put(d.ref.Incarnation, sleeper{name: d.ref.Name, bytes: d.record.Bytes, used: time.Now().UnixMicro()})
		d.callAttention()
	}
}

func (k *Manager) callAttention() {
	select {
	case k.attention <- struct{}{}:
	default:
	}
}

// Attention delivers a value when Relieve or Damaged may have something new.
func (k *Manager) Attention() <-chan struct{} { return k.attention }

// Relieve calls evict for sleepers, least recently used first, until they hold
// no more than they may and the disk has its room. limit names the flag that calls for it.
func (k *Manager) Relieve(ctx context.Context, evict func(ref state.HostRef, limit string) error) {
	held := k.sleepingBytes()
	if k.pressure(held) == "" {
		return
	}
	all := k.evictable()
	for _, incarnation := range slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Compare(all[a].used, all[b].used) }) {
		limit := k.pressure(held)
		if ctx.Err() != nil || limit == "" {
			return
		}
		if s := all[incarnation]; evict(state.HostRef{Name: s.name, Incarnation: incarnation}, limit) == nil {
			held -= s.bytes
			k.metrics.evictions.Inc()
		}
	}
}

// pressure returns the flag of the limit that is passed while sleepers hold so many bytes, or "".
func (k *Manager) pressure(held int64) string {
	switch {
	case held > k.cfg.Limits.SleepingBytes:
		return "--max-sleeping-disk"
	case k.freeBytes() < k.cfg.Limits.FreeBytes:
		return "--min-free-disk"
	}
	return ""
}

// sleepingBytes leaves out the sleepers whose data has been opened since.
func (k *Manager) sleepingBytes() int64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	held := k.sleepers.bytes
	for incarnation := range k.open {
		held -= k.sleepers.all[incarnation].bytes
	}
	return held
}

func (k *Manager) evictable() map[string]sleeper {
	k.mu.Lock()
	defer k.mu.Unlock()
	all := maps.Clone(k.sleepers.all)
	for incarnation := range k.open {
		delete(all, incarnation)
	}
	return all
}

func (k *Manager) freeBytes() int64 {
	var stats unix.Statfs_t
	if unix.Statfs(k.cfg.Hosts, &stats) != nil {
		return k.cfg.Limits.FreeBytes
	}
	return int64(stats.Bavail) * stats.Bsize
}
