package hostdata

import "torpor/internal/core/state"

// sleeper is a stopped host that has a local copy.
type sleeper struct {
	name  string
	bytes int64
	// used is in Unix microseconds, which take a third of the memory of a time.Time.
	used int64
}

// sleeperSet is a node's sleepers, by incarnation. It keeps their total, since a
// wake would otherwise wait for the lock while all of them are added up.
type sleeperSet struct {
	all   map[string]sleeper
	bytes int64
}

func (r *sleeperSet) has(ref state.HostRef) bool {
	_, known := r.all[ref.Incarnation]
	return known
}

func (r *sleeperSet) put(incarnation string, s sleeper) {
	if r.all == nil {
		r.all = map[string]sleeper{}
	}
	r.bytes += s.bytes - r.all[incarnation].bytes
	r.all[incarnation] = s
}

func (r *sleeperSet) remove(ref state.HostRef) {
	r.bytes -= r.all[ref.Incarnation].bytes
	delete(r.all, ref.Incarnation)
}
