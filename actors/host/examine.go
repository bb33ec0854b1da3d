package host

import (
	"context"
	"time"

	"torpor/internal/core/state"
	"torpor/internal/system/mesh"
	"torpor/internal/system/rpc"
)

var examineCall = rpc.Declare[examineAsk, examination]("Examine", rpc.Controls)

// examineAsk has the age above which a wake is old, if any is.
type examineAsk struct{ Age time.Duration }

type examination struct{ Hosts []Symptoms }

// Symptoms is what may call for work on an awake host.
type Symptoms struct {
	Host                    state.HostRef
	Unhealthy, Drifted, Old bool
}

// Examine returns the awake hosts that have symptoms, and the nodes that did not answer. It wakes nothing.
func (r *Router) Examine(ctx context.Context, age time.Duration) (hosts []Symptoms, silent []string) {
	return gather(ctx, r, func(ctx context.Context, node state.Node) ([]Symptoms, error) {
		answer, err := examineCall.Call(ctx, r.peers, node.ID, examineAsk{Age: age})
		return answer.Hosts, err
	})
}

// serveExamine reads what actors have published, so that a hung one holds nothing up.
func (d *Directory) serveExamine(_ context.Context, _ mesh.Peer, ask examineAsk) (found examination, err error) {
	s := d.cfg.Cluster.State()
	for _, active := range d.active() {
		w := active.awake.Load()
		c, err := s.Find(active.ref)
		if w == nil || err != nil {
			continue
		}
		start, age := s.Start(c, true), time.Since(w.began)
		if start.Build != nil && !w.run.Reached() {
			// A restart begins the idle time anew, so one after another would keep an unused host awake.
			age -= start.Build.Config.Idle
		}
		seen := Symptoms{Host: active.ref, Unhealthy: w.run.Unhealthy(), Drifted: start.Trial && start.ID() != w.build, Old: ask.Age > 0 && age >= ask.Age}
		if seen != (Symptoms{Host: active.ref}) {
			found.Hosts = append(found.Hosts, seen)
		}
	}
	return found, nil
}
