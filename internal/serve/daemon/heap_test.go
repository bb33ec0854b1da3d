package daemon

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestTheSlackFollowsTheHeapUpAndDown(t *testing.T) {
	t.Setenv("GOGC", "")
	boundHeap()
	await := func(what string, holds func(percent uint64) bool) {
		setting := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
			runtime.GC()
			if metrics.Read(setting); holds(setting[0].Value.Uint64()) {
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
