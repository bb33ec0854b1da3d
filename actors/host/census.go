package host

import (
	"context"
	"maps"
	"slices"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

// sweepTimeout is how long a census waits for the sweep that it has started.
const sweepTimeout = 500 * time.Millisecond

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

// Census reports on this node's hosts. It wakes nothing.
func (r *Registry) Census(ctx context.Context) (census Census, _ error) {
	if r.recent.beginSweep() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			r.sweep()
		}()
		select {
		case <-done:
		case <-time.After(sweepTimeout):
		}
	}
	suspects, wakes := r.recent.read()
	active := map[state.HostRef]bool{}
	for _, e := range r.active() {
		active[e.ref] = true
		if _, suspected := suspects[e.ref]; !suspected {
			suspects[e.ref] = 0
		}
	}
	// These include the failures that came with a host from another node.
	troubled := slices.Collect(maps.Keys(r.cfg.Timelines.RecentFailures()))
	for _, ref := range slices.AppendSeq(troubled, maps.Keys(r.cfg.Launcher.AtLimits())) {
		if _, suspected := suspects[ref]; !suspected && len(suspects) < maxSuspects {
			suspects[ref] = 0
		}
	}
	var refs []state.HostRef
	s, self := r.cfg.Cluster.State(), r.cfg.Guard.Current().Holder.Node
	for ref, report := range suspects {
		if c, err := s.Find(ref); err == nil && c.Holder.Node == self {
			refs = append(refs, ref)
		} else {
			r.recent.forget(ref, report)
		}
	}
	found, err := r.Describe(ctx, refs)
	for i, seen := range found {
		ref := refs[i]
		sound := seen.Data.Healthy && seen.Lingering() == "" && seen.AtLimit == ""
		if !active[ref] && seen.State == string(lifecycle.Asleep) && sound {
			r.recent.forget(ref, suspects[ref])
			continue
		}
		seen.Failure.Message = ""
		census.Hosts = append(census.Hosts, CountedHost{Host: ref, Description: seen})
	}
	census.Wakes = wakes
	return census, err
}

// sweep finds the troubled sleepers that no actor of this process has reported.
func (r *Registry) sweep() {
	self := r.cfg.Guard.Current().Holder.Node
	for c := range r.cfg.Cluster.State().Claims("") {
		if r.closing.Load() {
			return
		}
		if c.Holder.Node != self {
			continue
		}
		health := r.cfg.Launcher.Host(c.Name, c.Incarnation).Record().Health
		failedLately := r.cfg.Timelines.Failures(state.RefOf(c)).Recent(time.Now())
		if health.Down || failedLately || !r.cfg.Data.Status(c).Healthy() {
			r.recent.suspect(state.RefOf(c))
		}
	}
}
