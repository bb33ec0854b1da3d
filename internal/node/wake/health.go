package wake

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// hungPatience replaces a longer stop_timeout for an app that fails its probe, since requests wait through its stop.
const hungPatience = 5 * time.Second

// pulse probes an app that serves. Its probes pass no door, so they keep nothing awake.
type pulse struct {
	run      *Run
	failures int
	// served counts the good answers that clients had by the last probe.
	served uint64
}

// keep probes until ctx ends.
func (p *pulse) keep(ctx context.Context) {
	for {
		select {
		case <-time.After(p.run.spec.Config.Watchdog.Interval):
			p.probe(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (p *pulse) probe(ctx context.Context) {
	r, settings := p.run, p.run.spec.Config.Watchdog
	freezes := r.freezes.Load()
	if r.tally.observed.Load() || freezes%2 == 1 {
		return // its trial judges it, or it cannot answer
	}
	err := r.probeOnce(ctx, settings.Timeout)
	r.probes.CloseIdle()
	_, answered := errors.AsType[badStatus](err)
	tally, before := r.Tally(), p.served
	p.served = tally.Answers - tally.Errors
	switch {
	case ctx.Err() != nil || !r.data.Lease().Valid() || r.freezes.Load() != freezes:
		// The node has stopped or frozen it.
	case err == nil, !answered && p.served != before:
		// An app that is slow to answer a probe, but answers its clients, is busy and not hung.
		if p.failures = 0; r.unhealthy.Swap(false) {
			r.Log.Note("the app passes its probe again")
		}
	default:
		if p.failures++; p.failures >= settings.Failures && !r.unhealthy.Swap(true) {
			r.Log.Note(fmt.Sprintf("the app has failed %d probes of %s in a row: %v", p.failures, r.healthPath(), err))
		}
	}
}

// Unhealthy reports whether the app has stopped passing its probe.
func (r *Run) Unhealthy() bool { return r.unhealthy.Load() }

// patience is how long a stop waits for requests, and then for the processes.
func (r *Run) patience() time.Duration {
	if r.Unhealthy() {
		return min(r.spec.Config.StopTimeout, hungPatience)
	}
	return r.spec.Config.StopTimeout
}
