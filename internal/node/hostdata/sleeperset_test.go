package hostdata

import (
	"slices"
	"testing"

	"torpor/internal/core/state"
)

func TestPressureEvictsTheOldestSleepersThatAreNotOpenUntilTheRestFit(t *testing.T) {
	m := &Manager{cfg: Config{Hosts: t.TempDir(), Limits: Limits{SleepingBytes: 25}}, open: map[string]*Data{"open": {}}}
	m.metrics = newMetrics(nil, m)
	for age, name := range []string{"open", "gone", "grown", "old", "newer", "newest"} {
		m.sleepers.put(name, sleeper{name: name + ".test", bytes: 10, used: int64(age)})
	}
	m.sleepers.put("grown", sleeper{name: "grown.test", bytes: 500, used: 2})
	for range 2 {
		m.sleepers.remove(state.HostRef{Incarnation: "gone"})
	}
	var evicted []state.HostRef
	for range 2 {
		m.Relieve(t.Context(), func(ref state.HostRef, _ string) error {
			evicted = append(evicted, ref)
			m.forget(ref)
			return nil
		})
	}
	if want := []state.HostRef{{Name: "grown.test", Incarnation: "grown"}, {Name: "old.test", Incarnation: "old"}}; !slices.Equal(evicted, want) {
		t.Errorf("evicted %v, want %v", evicted, want)
	}
}
