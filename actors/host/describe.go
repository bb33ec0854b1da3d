package host

import (
	"context"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/node/hostdata"
)

// Description is a host as its holder sees it.
type Description struct {
	State, Reason          string
	Running                buildid.Start
	Uncertain              bool
	Failure                lifecycle.Failure
	PID, InFlight, Waiting int
	Data                   DataStatus
	// Crashing is set while the build keeps dying after it has passed its probe.
	Crashing bool
	// AtLimit is the problem of a host that its limit on processes or on the CPU has lately held back.
	AtLimit string
}

// Resting reports whether the host is known to have no processes.
func (d Description) Resting() bool {
	return d.State == string(lifecycle.Asleep) || d.State == lifecycle.Down
}

// DataStatus is how a host's data stands.
type DataStatus struct {
	Position       claim.Position
	Local, Healthy bool
	Lag            time.Duration
	Error          string
	Problems, Slow []string
	Transfer       *hostdata.Transfer
}

// Describe reports on hosts of this node without waking any.
func (r *Registry) Describe(ctx context.Context, refs []state.HostRef) ([]Description, error) {
	all := make([]Description, len(refs))
	atLimits := r.cfg.Launcher.AtLimits()
	for i, ref := range refs {
		c, err := r.cfg.Cluster.State().Find(ref)
		if err != nil {
			all[i] = Description{State: string(lifecycle.Asleep)}
			continue
		}
		// These are read first, so that the state is no older than the failure.
		failures := r.cfg.Timelines.Failures(ref)
		status, err := r.status(ctx, c)
		if err != nil {
			return nil, err
		}
		data := r.cfg.Data.Status(c)
		all[i] = Description{
			State: status.State, Reason: status.Reason, Running: status.Running, Uncertain: status.Uncertain, Failure: status.Failure,
			PID: status.PID, InFlight: status.InFlight, Waiting: status.Waiting, AtLimit: atLimits[ref],
			Data: DataStatus{
				Position: data.Position, Local: data.Local, Healthy: data.Healthy(), Lag: data.Lag, Problems: data.Problems,
				Slow: data.Slow, Transfer: data.Transfer,
			},
		}
		if len(failures) > 0 {
			all[i].addFailures(failures, r.Plan(r.cfg.Cluster.State(), c))
		}
		if data.Err != nil {
			all[i].Data.Error = data.Err.Error()
		}
	}
	return all, nil
}
