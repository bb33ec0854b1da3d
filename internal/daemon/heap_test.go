package daemon

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestTheSlackFollowsTheHeapUpAndDown(t *testing.T) {
	t.Setenv("GOGC", "")
	boundHeap()
	await := func(what string, holds func(percent uint64) bool) {
		setting := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
			runtime.GC()
			metrics.Read(setting)
			if holds(setting[0].Value.Uint64()) {
				return
			}
		}
		t.Fatalf("the collector's percentage never %s", what)
	}
	large := make([]byte, 4*baseSlack)
	await("fell", func(percent uint64) bool { return percent <= 50 })
	runtime.KeepAlive(large)
	await("came back", func(percent uint64) bool { return percent == 100 })
}

func TestOnlyALargeHeapGetsLessSlackThanTheDefault(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 8 << 20: 100, 42 << 20: 100, 96 << 20: 58, 3 << 30: 26} {
		if got := slackPercent(live); got != want {
			t.Errorf("a live heap of %d bytes may grow by %d%%, want %d%%", live, got, want)
		}
	}
}

func TestGarbageMadeBetweenCollectionsGoesBackToTheSystem(t *testing.T) {
	t.Setenv("GOGC", "")
	boundHeap()
	// The slack of this heap has room for a burst, so no collection follows one.
	large := make([]byte, 8*baseSlack)
	rig.Await(t, "the watch to begin", func() bool {
		debug.FreeOSMemory()
		return watchingGarbage.Load()
	})
	for range 2 {
		runtime.KeepAlive(make([]byte, 3*baseSlack/2))
		rig.Await(t, "the garbage to go", func() bool { return retainedHeap() <= uint64(len(large))+baseSlack })
	}
	runtime.KeepAlive(large)
	runtime.GC()
	rig.Await(t, "the watch of a small heap to end", func() bool { return !watchingGarbage.Load() })
}

func TestOnlyAQuietNodeWithMuchGarbageShedsIt(t *testing.T) {
	const live = 100 << 20
	for _, c := range []struct {
		allocated, retained uint64
		want                bool
	}{
		{0, live + baseSlack + 1, true},
		{0, live + baseSlack, false},
		{quietBytes, 2 * live, false},
	} {
		if got := worthShedding(c.allocated, c.retained, live); got != c.want {
			t.Errorf("with %d bytes just allocated and %d held, shedding is %t", c.allocated, c.retained, got)
		}
	}
}
