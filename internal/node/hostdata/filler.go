package hostdata

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"torpor/internal/core/pressure"
	"torpor/internal/machine/wait"
)

// measuredAtOnce keeps a host with very many files from delaying the measurement of the others.
const measuredAtOnce = 8

// guardReserve stops the hosts that fill the disk, until the Manager closes. It looks at the disk only while a host is awake.
func (m *Manager) guardReserve() {
	spaceAt, inodesAt := int64(math.MaxInt64), int64(math.MaxInt64)
	for m.ctx.Err() == nil {
		if !m.anyOpen() {
			select {
			case <-m.woken:
			case <-m.ctx.Done():
			}
			continue
		}
		space := m.space()
		if !space.Short() {
			m.ballast.Refill()
		}
		spaceAt = m.checkReserve(space, spaceAt)
		inodes := m.inodes()
		inodesAt = m.checkReserve(inodes, inodesAt)
		_ = wait.Sleep(m.ctx, min(space.Pause(), inodes.Pause())) // the loop checks the context
	}
}

// checkReserve looks for the cause of a shortage once less than lookAt is free, and returns the next such level.
// The level falls with each look, so that one shortage does not cost one host after another.
func (m *Manager) checkReserve(now pressure.Disk, lookAt int64) int64 {
	switch {
	case !now.Short():
		return math.MaxInt64
	case now.Free < lookAt:
		m.stopFiller(now)
		wait.Signal(m.attention)
		return now.Free - now.Step()
	}
	return max(lookAt, now.Free-now.Step())
}

func (m *Manager) anyOpen() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.open) > 0
}

// stopFiller measures the awake hosts, and stops the one that is the cause of a shortage, if one is.
func (m *Manager) stopFiller(now pressure.Disk) {
	hosts := slices.DeleteFunc(m.opened(), func(d *Data) bool { return d.use.from.Load() == nil || d.use.blamed.Load() })
	growths := make([]pressure.Growth, len(hosts))
	ctx, conclude := context.WithCancel(m.ctx)
	defer conclude()
	turns := make(chan struct{}, measuredAtOnce)
	var measuring sync.WaitGroup
	for i, d := range hosts {
		turns <- struct{}{}
		if ctx.Err() != nil {
			break
		}
		measuring.Go(func() {
			defer func() { <-turns }()
			growth, next := d.growth(ctx, now)
			if ctx.Err() != nil {
				return
			}
			growths[i] = growth
			d.use.from.Store(next)
			if now.Conclusive(growth) {
				conclude()
			}
		})
	}
	measuring.Wait()
	i, found := now.Cause(growths)
	if !found {
		m.cfg.Log.Warn("the disk is nearly full, and no awake host is the cause", "free", amount(now, now.Free), "reserve", amount(now, now.Reserve))
		return
	}
	hosts[i].stopAsFiller(filled(now, growths[i]))
}

// BlameIfFiller judges a host whose app has exited, since it may have filled the disk faster than the node noticed.
func (d *Data) BlameIfFiller(ctx context.Context) {
	for _, now := range d.spaceAndInodes() {
		if !now.Short() || d.use.from.Load() == nil {
			continue
		}
		growth, _ := d.growth(ctx, now)
		if now.Conclusive(growth) {
			d.stopAsFiller(filled(now, growth))
		}
	}
}

func filled(now pressure.Disk, host pressure.Growth) string {
	return fmt.Sprintf("the app was ended because the node's disk is down to its reserve of %s, and this host had added the most: at least %s",
		amount(now, now.Reserve), amount(now, host.Grown))
}
