package host

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/hostlog"
	"torpor/internal/node/wake"
)

// inspection is a host as its holder sees it.
type inspection struct {
	lifecycle.Status
	PID      int
	InFlight int
	Waiting  int

	// serving is the run of a host that is awake.
	serving *wake.Run
}

// status describes a host without waking it or spawning its actor.
func (r *Registry) status(ctx context.Context, c *claim.Claim) (inspection, error) {
	if _, active := r.find(c.Incarnation); !active {
		record := r.cfg.Launcher.Host(c.Name, c.Incarnation).Record()
		// An unproven record takes an actor, which sets about proving it.
		if record.Proof != "" {
			return inspection{Status: lifecycle.Describe(record, r.Plan(r.cfg.Cluster.State(), c))}, nil
		}
	}
	active := r.acquire(state.RefOf(c), c.App)
	defer r.release(active)
	return r.inspect(ctx, active)
}

func (r *Registry) inspect(ctx context.Context, e *entry) (inspection, error) {
	answer := make(chan inspection, 1)
	e.actor.Send(inspect{answer})
	select {
	case status := <-answer:
		return status, nil
	case <-ctx.Done():
		return inspection{}, fault.New(fault.Timeout, "the actor of %s did not answer in time", e.ref.Name)
	}
}

// ReadLog reads a host's log as hostlog.Read does.
func (r *Registry) ReadLog(ctx context.Context, ref state.HostRef, tail int, follow bool, emit func([]hostlog.Line) error) error {
	return r.cfg.Launcher.Host(ref.Name, ref.Incarnation).ReadLog(ctx, tail, follow, emit)
}

// ReadLogs reads the logs of an app's hosts on this node, as hostlog.Feed.Read does.
func (r *Registry) ReadLogs(ctx context.Context, app string, q hostlog.Query, send func(hostlog.Batch) error) error {
	held := func(yield func(hostlog.Origin) bool) {
		self := r.cfg.Guard.Current().Holder.Node
		for c := range r.cfg.Cluster.State().ClaimsOf(app, "") {
			if c.Holder.Node == self && !yield(r.cfg.Launcher.LogOrigin(c.Name, c.Incarnation)) {
				return
			}
		}
	}
	ofApp := func(origin hostlog.Origin) bool {
		c, known := r.cfg.Cluster.State().Claim(origin.Host)
		return known && c.Incarnation == origin.Incarnation && c.App == app
	}
	return r.cfg.Launcher.Logs.Read(ctx, hostlog.Selection{Kept: held, Includes: ofApp}, q, send)
}

// Revertible reports whether the build that a host ran at a point can take its data as it is now.
func (r *Registry) Revertible(ctx context.Context, c *claim.Claim, point claim.Position) (bool, error) {
	return r.cfg.Data.Revertible(ctx, c, point)
}
