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
	// Below lookAt the cause is looked for. It falls with each look, so that one shortage does not cost one host after another.
	lookAt := int64(math.MaxInt64)
	for m.ctx.Err() == nil {
		if !m.anyOpen() {
			select {
			case <-m.woken:
			case <-m.ctx.Done():
			}
			continue
		}
		now := m.space()
		switch {
		case !now.Short():
			lookAt = math.MaxInt64
			m.ballast.Refill()
		case now.Free < lookAt:
			m.stopFiller(now)
			m.signal()
			lookAt = now.Free - now.Step()
		default:
			lookAt = max(lookAt, now.Free-now.Step())
		}
		_ = wait.Sleep(m.ctx, now.Pause()) // the loop checks the context
	}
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
		m.cfg.Log.Warn("the disk is nearly full, and no awake host is the cause", "free", now.Free, "reserve", now.Reserve)
		return
	}
	hosts[i].stopAsFiller(filled(now, growths[i]))
}

// BlameIfFiller judges a host whose app has exited, since it may have filled the disk faster than the node noticed.
func (d *Data) BlameIfFiller(ctx context.Context) {
	now := d.space()
	if !now.Short() || d.use.from.Load() == nil {
		return
	}
	growth, _ := d.growth(ctx, now)
	if now.Conclusive(growth) {
		d.stopAsFiller(filled(now, growth))
	}
}

func filled(now pressure.Disk, host pressure.Growth) string {
	return fmt.Sprintf("the app was ended because the node's disk is down to its reserve of %s, and this host had added the most: %s", size(now.Reserve), size(host.Grown))
}
