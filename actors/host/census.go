package host

import (
	"context"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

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

// Census reports on this node's hosts. It wakes nothing.
func (d *Registry) Census(ctx context.Context) (census Census, _ error) {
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
	var refs []state.HostRef
	s, self := d.cfg.Cluster.State(), d.cfg.Guard.Current().Holder.Node
	for ref, report := range suspects {
		if c, err := s.Find(ref); err == nil && c.Holder.Node == self {
			refs = append(refs, ref)
		} else {
			d.memo.acquit(ref, report)
		}
	}
	found, err := d.Describe(ctx, refs)
	for i, seen := range found {
		ref := refs[i]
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
func (d *Registry) sweep() {
	self := d.cfg.Guard.Current().Holder.Node
	for c := range d.cfg.Cluster.State().Claims("") {
		if d.closing.Load() {
			return
		}
		if c.Holder.Node == self && (d.cfg.Launcher.Host(c.Name, c.Incarnation).Record().Health.Down || !d.cfg.Data.Status(c).Healthy()) {
			d.memo.suspect(state.RefOf(c))
		}
	}
}
