package daemon

import "testing"

func TestOnlyALargeHeapGetsLessSlackThanTheDefault(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 8 << 20: 100, 48 << 20: 100, 96 << 20: 66, 3 << 30: 34} {
		if got := slackPercent(live); got != want {
			t.Errorf("a live heap of %d bytes may grow by %d%%, want %d%%", live, got, want)
		}
	}
}
