package host

import (
	"context"
	"sync"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/custody"
	"torpor/internal/system/mesh"
)

type describeAsk struct{ Hosts []state.HostRef }

type descriptions struct{ Hosts []Description }

// Description is a host as its holder sees it.
type Description struct {
	State, Reason, Running string
	Uncertain              bool
	Failure                lifecycle.Failure
	PID, InFlight, Waiting int
	Data                   DataStatus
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
	Problems       []string
	Transfer       *custody.Transfer
}

// Unreachable is the state of a host whose node does not answer.
const Unreachable = "unreachable"

// Describe reports on hosts without waking any, with one call to each node.
func (r *Router) Describe(ctx context.Context, claims ...*claim.Claim) []Description {
	s := r.cluster.State()
	all, byNode := make([]Description, len(claims)), map[string][]int{}
	for i, c := range claims {
		all[i] = Description{State: Unreachable, Uncertain: true, Data: DataStatus{Position: c.Source}}
		node, _ := s.Node(c.Holder.Node)
		if _, lost := s.Loss(c); lost {
			bar, _ := s.Bar(c)
			status := lifecycle.Describe(lifecycle.Record{Proof: lifecycle.NodeFenced}, lifecycle.Plan{Bar: bar})
			all[i] = Description{State: status.State, Reason: status.Reason, Data: DataStatus{Position: c.Source, Healthy: true}}
		} else if s.Lively(node) || r.isLocal(c) {
			byNode[node.ID] = append(byNode[node.ID], i)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for id, places := range byNode {
		asking.Go(func() {
			var ask describeAsk
			for _, i := range places {
				ask.Hosts = append(ask.Hosts, state.RefOf(claims[i]))
			}
			if answer, err := describeCall.Call(ctx, r.peers, id, ask); err == nil && len(answer.Hosts) == len(places) {
				for k, i := range places {
					all[i] = answer.Hosts[k]
				}
			}
		})
	}
	asking.Wait()
	return all
}

func (d *Directory) serveDescribe(ctx context.Context, _ mesh.Peer, ask describeAsk) (descriptions, error) {
	all := make([]Description, len(ask.Hosts))
	for i, ref := range ask.Hosts {
		c, err := d.cfg.Cluster.State().Find(ref)
		if err != nil {
			all[i] = Description{State: string(lifecycle.Asleep)}
			continue
		}
		status, err := d.status(ctx, c)
		if err != nil {
			return descriptions{}, err
		}
		data := d.cfg.Keeper.Status(c)
		all[i] = Description{
			State: status.State, Reason: status.Reason, Running: status.Running, Uncertain: status.Uncertain, Failure: status.Failure,
			PID: status.PID, InFlight: status.InFlight, Waiting: status.Waiting,
			Data: DataStatus{
				Position: data.Position, Local: data.Local, Healthy: data.Healthy(), Lag: data.Lag, Problems: data.Problems,
				Transfer: data.Transfer,
			},
		}
		if data.Err != nil {
			all[i].Data.Error = data.Err.Error()
		}
	}
	return descriptions{all}, nil
}
