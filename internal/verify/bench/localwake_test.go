//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"torpor/internal/verify/rig"
)

func TestWakeFromLocalDiskMakesNoStoreCall(t *testing.T) {
	const host, wakes = "work.localhost", 100
	miss := misses(t)
	n := rig.Start(t, rig.Options{})
	// The node would send its usage, and the timeline of a host that writes, on a timer of its own.
	n.Failpoint("usage-withheld", "node")
	n.Failpoint("timelines-withheld", "node")
	n.Deploy(workApp(t, "work"), host)
	rows := 0
	callsToWakeAfter := func(stop string) float64 {
		n.Run("host", stop, host)
		before := n.Metric("torpor_store_calls_total")
		timeWake(t, n, host, "/rows", strconv.Itoa(rows))
		return n.Metric("torpor_store_calls_total") - before
	}

	var local float64
	for wake := range wakes {
		// The counter is the whole node's. After a few dozen writes a stop begins a
		// compaction in the background, whose calls would be charged to the next wake.
		if wake%5 == 0 {
			n.Post(host, "/rows", "").Is(t, http.StatusOK)
			rows++
		}
		local += callsToWakeAfter("sleep")
	}
	stored := callsToWakeAfter("evict")
	if stored == 0 {
		t.Fatal("the counter did not move for a wake from the store, so its zero would mean nothing")
	}
	fmt.Printf("\nStore calls\n%d wakes from local disk: %.0f\n1 wake from the store: %.0f\n\n", wakes, local, stored)
	if local != 0 {
		miss("%d wakes from local disk made %.0f store calls; the target is none", wakes, local)
	}
}
