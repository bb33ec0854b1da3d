//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestWakeFromTheStoreNeedsNoMoreMemoryForMoreData(t *testing.T) {
	const host, rounds = "work.localhost", 7
	// Buffers and the collector's slack fill up to a bound, so the peaks are never equal.
	const allowedPerAddedByte = 0.1
	miss := misses(t)
	sizes := []int{1, 10, 100}
	var sides []*side
	peaks := map[int][]float64{}
	for _, size := range sizes {
		n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
		n.Deploy(workApp(t, "work"), host)
		for range size {
			n.Post(host, "/megabyte", "").Is(t, http.StatusOK)
		}
		n.Run("host", "evict", host)
		sides = append(sides, &side{name: fmt.Sprintf("%d MB", size), measure: func() time.Duration {
			// A new daemon's peak owes nothing to earlier work.
			n.Shutdown()
			n.Restart()
			rig.Equal(t, "the state", n.Host(host).State, "stored")
			took := timeWake(t, n, host, "/bytes", strconv.Itoa(size*megabyte))
			peaks[size] = append(peaks[size], peakMegabytes(t, n.Daemon().PID()))
			n.Run("host", "evict", host)
			return took
		}})
	}
	interleave(rounds, sides...)

	report("Wake from a directory store", sides...)
	median := func(size int) float64 { return slices.Sorted(slices.Values(peaks[size]))[len(peaks[size])/2] }
	fmt.Printf("%-32s %10s %10s\n", "the daemon's peak memory", "median", "highest")
	for _, size := range sizes {
		fmt.Printf("%-32s %7.1f MB %7.1f MB\n", fmt.Sprintf("%d MB", size), median(size), slices.Max(peaks[size]))
	}
	fmt.Println()
	if grew, allowed := median(100)-median(10), allowedPerAddedByte*(100-10); grew > allowed {
		miss("the peak grows by %.1f MB from 10 MB of data to 100 MB; the target is at most %.0f", grew, allowed)
	}
}

// peakMegabytes is the most memory that a process has ever had resident.
func peakMegabytes(t *testing.T, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	rig.Must(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	rig.Must(t, err)
	return kibibytes * 1024 / megabyte
}
