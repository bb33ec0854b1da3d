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

func (set *sleeperSet) has(ref state.HostRef) bool {
	_, known := set.all[ref.Incarnation]
	return known
}

func (set *sleeperSet) put(incarnation string, s sleeper) {
	if set.all == nil {
		set.all = map[string]sleeper{}
	}
	set.bytes += s.bytes - set.all[incarnation].bytes
	set.all[incarnation] = s
}

func (set *sleeperSet) remove(ref state.HostRef) {
	set.bytes -= set.all[ref.Incarnation].bytes
	delete(set.all, ref.Incarnation)
}
