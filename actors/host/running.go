package host

import (
	"context"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

// RunningHost is a host that has processes.
type RunningHost struct {
	Host state.HostRef
	// Build is the id of what it has started. It is empty while the host stops, or hibernates as a sleeper.
	Build buildid.Start
	Awake bool
	Saved claim.Position
}

// Running returns the builds of an app's waking, awake and stopping hosts. A host
// that is not listed, or has no Build, starts what the state had at the call, or newer.
func (r *Registry) Running(ctx context.Context, app string) ([]RunningHost, error) {
	var running []RunningHost
	for _, e := range r.active() {
		if e.app != app {
			continue
		}
		acquired := r.acquire(e.ref, e.app)
		status, err := r.inspect(ctx, acquired)
		r.release(acquired)
		if err != nil {
			return nil, err
		}
		claimed, err := r.cfg.Cluster.State().Find(e.ref)
		if err != nil || status.Running.IsZero() && status.State != string(lifecycle.Stopping) {
			continue
		}
		if status.SleepsForRollouts {
			status.Running = buildid.Start{}
		}
		running = append(running, RunningHost{Host: e.ref, Build: status.Running, Awake: status.serving != nil, Saved: r.cfg.Data.Saved(claimed)})
	}
	return running, nil
}
