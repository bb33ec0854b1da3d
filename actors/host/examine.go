package host

import (
	"time"

	"torpor/internal/core/state"
)

// Symptoms is what may call for work on an awake host.
type Symptoms struct {
	Host                    state.HostRef
	Unhealthy, Drifted, Old bool
}

// Examine returns the awake hosts that have symptoms. A wake is old from maxAge on, unless that is zero.
// It reads what actors have published, so that a hung actor delays nothing.
func (r *Registry) Examine(maxAge time.Duration) (found []Symptoms) {
	s := r.cfg.Cluster.State()
	for _, active := range r.active() {
		w := active.awake.Load()
		c, err := s.Find(active.ref)
		if w == nil || err != nil || active.hibernated.Load() {
			continue
		}
		start, age := s.Start(c, true), time.Since(w.began)
		if start.Build != nil && !w.run.Reached() {
			// A restart begins the idle time anew, so one after another would keep an unused host awake.
			age -= c.Config(start.Build.Config).Idle
		}
		seen := Symptoms{Host: active.ref, Unhealthy: w.run.Unhealthy(), Drifted: start.Trial && start.ID() != w.build, Old: maxAge > 0 && age >= maxAge}
		if seen != (Symptoms{Host: active.ref}) {
			found = append(found, seen)
		}
	}
	return found
}
