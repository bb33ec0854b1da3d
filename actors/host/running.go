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
	// Build is the id of what it has started. It is empty while the host stops.
	Build buildid.Start
	Awake bool
	Saved claim.Position
}

// Running returns the builds of an app's waking, awake and stopping hosts. A host
// that is not listed starts what the state held at the call, or newer.
func (d *Registry) Running(ctx context.Context, app string) ([]RunningHost, error) {
	var running []RunningHost
	for _, c := range d.active() {
		if c.app != app {
			continue
		}
		held := d.hold(c.ref, c.app)
		status, err := d.inspect(ctx, held)
		d.release(held)
		if err != nil {
			return nil, err
		}
		claimed, err := d.cfg.Cluster.State().Find(c.ref)
		if err == nil && (!status.Running.IsZero() || status.State == string(lifecycle.Stopping)) {
			running = append(running, RunningHost{Host: c.ref, Build: status.Running, Awake: status.serving != nil, Saved: d.cfg.Data.Saved(claimed)})
		}
	}
	return running, nil
}
