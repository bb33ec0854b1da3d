//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestDownloadKeepsItsSpeedBesideABackgroundWriter(t *testing.T) {
	const host, rounds, target = "work.localhost", 15, 0.5
	// A stream may read 64 MiB ahead, and the collector lets the heap double. The rest is for the rounds.
	const allowedGrowth = 160.0
	miss := misses(t)
	size := scaled(t, 100*megabyte)
	n := rig.Start(t, farStore(t))
	n.Deploy(workApp(t, "work"), host)
	if took := timePost(t, n, host, "/rows", 1); took < farRoundTrip {
		t.Fatalf("a write took %s, so the store is not far", took)
	}

	download := func(size int) time.Duration {
		req := n.Request(http.MethodGet, host, fmt.Sprint("/download?bytes=", size), "")
		began := time.Now()
		return timeDrain(t, began, n.Stream(req), size)
	}
	besideWriter := func(size int) time.Duration {
		n.Post(host, "/writer/start", "").Is(t, http.StatusOK)
		took := download(size)
		// This answer waits for the last write, so the next download finds nothing to save.
		if n.Post(host, "/writer/stop", "").Is(t, http.StatusOK).Body == "0" {
			t.Fatal("the background writer wrote nothing")
		}
		return took
	}
	download(size)
	quietPeak := peakMegabytes(t, n.Daemon().PID())

	quiet := &side{name: "quiet", measure: func() time.Duration { return download(size) }}
	busy := &side{name: "with a background writer", measure: func() time.Duration { return besideWriter(size) }}
	interleave(scaled(t, rounds), quiet, busy)
	busyPeak := peakMegabytes(t, n.Daemon().PID())
	// Only a download far above the allowance can show that memory does not follow its size.
	longTook := besideWriter(10 * size)
	longPeak := peakMegabytes(t, n.Daemon().PID())

	report(fmt.Sprintf("A download of %s, with the store %s away", inMegabytes(size), farRoundTrip), quiet, busy)
	speed := quiet.median() / busy.median()
	fmt.Printf("with the writer: %.2f of the quiet speed; %s took %.2f s\n", speed, inMegabytes(10*size), longTook.Seconds())
	fmt.Printf("the daemon's peak memory: %.1f MB quiet, %.1f MB with the writer, %.1f MB after %s\n\n", quietPeak, busyPeak, longPeak, inMegabytes(10*size))
	if speed < target {
		miss("the download runs at %.2f of its quiet speed; the target is %.2f", speed, target)
	}
	if grew := longPeak - quietPeak; grew > allowedGrowth {
		miss("the peak grows by %.1f MB; the target is at most %.0f", grew, allowedGrowth)
	}
}
