package wake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"torpor/internal/machine/wait"
)

// hungStopTimeout replaces a longer stop_timeout for an app that fails its probe, since requests wait through its stop.
const hungStopTimeout = 5 * time.Second

// healthCheck probes an app that serves. Its probes bypass admission, so they keep no host awake.
type healthCheck struct {
	run      *Run
	failures int
	// served counts the good answers that clients had by the last probe.
	served uint64
}

// loop probes until ctx ends.
func (p *healthCheck) loop(ctx context.Context) {
	for wait.Sleep(ctx, p.run.config.Watchdog.Interval) == nil {
		p.probe(ctx)
	}
}

func (p *healthCheck) probe(ctx context.Context) {
	r, settings := p.run, p.run.config.Watchdog
	freezes := r.freezes.Load()
	if r.onTrial.Load() || freezes%2 == 1 {
		return // the trial judges the app, or the app is frozen
	}
	err := r.probeOnce(ctx, settings.Timeout)
	r.probes.CloseIdle()
	_, answered := errors.AsType[badAnswer](err)
	tally, before := r.Tally(), p.served
	p.served = tally.Answers - tally.Errors
	switch {
	case ctx.Err() != nil || !r.data.Lease().Valid() || r.freezes.Load() != freezes:
		// The node has stopped or frozen the app.
	case err == nil, !answered && p.served != before:
		// An app that is slow to answer a probe, but answers its clients, is busy and not hung.
		p.failures = 0
		if r.unhealthy.Swap(false) {
			r.Timeline.Note("the app passes its probe again")
		}
	default:
		p.failures++
		if p.failures >= settings.Failures && !r.unhealthy.Swap(true) {
			r.Timeline.Note(fmt.Sprintf("the app has failed %d probes of %s in a row: %v", p.failures, r.healthPath(), err))
		}
	}
}

// Unhealthy reports whether the app has stopped passing its probe.
func (r *Run) Unhealthy() bool { return r.unhealthy.Load() }

// stopTimeout is how long a stop waits for requests, and then for the processes.
func (r *Run) stopTimeout() time.Duration {
	if r.Unhealthy() {
		return min(r.config.StopTimeout, hungStopTimeout)
	}
	return r.config.StopTimeout
}
