package host

import (
	"context"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/mesh"
	"torpor/internal/system/rpc"
)

var censusCall = rpc.Declare[rpc.Nothing, Census]("TakeCensus", rpc.Members)

// sweepPatience is how long a census waits for the sweep that it has started.
const sweepPatience = 500 * time.Millisecond

// Census is what only the holders know. A host that it leaves out sleeps, or is down for a reason in its claim.
type Census struct {
	Hosts []CountedHost
	Wakes []TimedWake
}

// CountedHost is a host that has an actor, has failed, or has data that is not saved. Its failure has no message.
type CountedHost struct {
	Host        state.HostRef
	Description Description
}

// TimedWake is a wake that passed its probe.
type TimedWake struct {
	Host, App string
	At        time.Time
	Took      time.Duration
}

// Census asks every node, and also names those that did not answer. It wakes nothing.
func (r *Router) Census(ctx context.Context) (all Census, silent []string) {
	parts, silent := gather(ctx, r, func(ctx context.Context, node state.Node) ([]Census, error) {
		part, err := censusCall.Call(ctx, r.peers, node.ID, rpc.Nothing{})
		return []Census{part}, err
	})
	for _, part := range parts {
		all.Hosts, all.Wakes = append(all.Hosts, part.Hosts...), append(all.Wakes, part.Wakes...)
	}
	return all, silent
}

func (d *Directory) serveCensus(ctx context.Context, from mesh.Peer, _ rpc.Nothing) (census Census, _ error) {
	if d.memo.beginSweep() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			d.sweep()
		}()
		select {
		case <-done:
		case <-time.After(sweepPatience):
		}
	}
	suspects, wakes := d.memo.read()
	active := map[state.HostRef]bool{}
	for _, c := range d.active() {
		active[c.ref] = true
		if _, suspected := suspects[c.ref]; !suspected {
			suspects[c.ref] = 0
		}
	}
	var ask describeAsk
	s, self := d.cfg.Cluster.State(), d.cfg.Tenure.Current().Holder.Node
	for ref, report := range suspects {
		if c, err := s.Find(ref); err == nil && c.Holder.Node == self {
			ask.Hosts = append(ask.Hosts, ref)
		} else {
			d.memo.acquit(ref, report)
		}
	}
	found, err := d.serveDescribe(ctx, from, ask)
	for i, seen := range found.Hosts {
		ref := ask.Hosts[i]
		if !active[ref] && seen.State == string(lifecycle.Asleep) && seen.Data.Healthy {
			d.memo.acquit(ref, suspects[ref])
			continue
		}
		seen.Failure.Message = ""
		census.Hosts = append(census.Hosts, CountedHost{Host: ref, Description: seen})
	}
	census.Wakes = wakes
	return census, err
}

// sweep finds the troubled sleepers that no actor of this process has reported.
func (d *Directory) sweep() {
	self := d.cfg.Tenure.Current().Holder.Node
	for c := range d.cfg.Cluster.State().Claims("") {
		if d.closing.Load() {
			return
		}
		if c.Holder.Node == self && (d.cfg.Launcher.Host(c.Name, c.Incarnation).Record().Health.Down || !d.cfg.Keeper.Status(c).Healthy()) {
			d.memo.suspect(state.RefOf(c))
		}
	}
}
