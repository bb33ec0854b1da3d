//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// missFunc notes a missed target.
type missFunc = func(format string, args ...any)

// The measurements share one test, so that each large host is imported once.
func TestLargeHostsCostWhatChanged(t *testing.T) {
	miss := misses(t)
	rounds, size, files := scaled(t, 3), scaled(t, gigabyte), scaled(t, 50_000)
	subjects := []*subject{
		newSubject(t, "1 MB", largeDatabase(t, megabyte), megabyte, false),
		newSubject(t, inMegabytes(size)+" database", largeDatabase(t, size), size, true),
		newSubject(t, fmt.Sprint(files, " files"), manyFiles(t, files), files*smallFileSize, true),
	}
	compareStoreWakes(rounds, subjects, miss)
	for _, s := range subjects {
		s.addSecond()
	}
	compareMoves(rounds, subjects, miss)
	compareFailovers(rounds, subjects, miss)
	compareCosts(subjects, miss)
}

func compareStoreWakes(rounds int, subjects []*subject, miss missFunc) {
	const target = 1.5
	for _, s := range subjects {
		plain, wake := &side{name: "a plain download"}, &side{name: "a wake"}
		// The wake goes first, because it tells which objects to download.
		for range rounds {
			took, objects := s.timeStoreWake()
			wake.times = append(wake.times, took)
			plain.times = append(plain.times, s.timePlainDownload(objects))
		}
		report(fmt.Sprintf("Wake from a store %s away, %s", farRoundTrip, s.name), plain, wake)
		ratio := wake.median() / plain.median()
		if s.large && ratio > target {
			miss("a wake of %s takes %.2f times a plain download; the target is %.2f", s.name, ratio, target)
		}
	}
}

func compareMoves(rounds int, subjects []*subject, miss missFunc) {
	const target = time.Second
	sides := measureEach(rounds, subjects, (*subject).timeMove)
	report(fmt.Sprintf("The slowest request of %d writers during a move", moveWriters), sides...)
	for _, s := range sides {
		slowest := slices.Max(s.times)
		if slowest >= target {
			miss("a move of %s held a request for %s; the target is under %s", s.name, slowest, target)
		}
	}
}

// compareFailovers takes the first subject as the baseline.
func compareFailovers(rounds int, subjects []*subject, miss missFunc) {
	const target = 1.25
	sides := measureEach(rounds, subjects, (*subject).timeFailover)
	report("From kill -9 of the holder to the next acknowledged write", sides...)
	small := sides[0]
	slowest := slices.Max(small.times)
	if slowest > failoverTarget {
		miss("a failover of %s took %s; the target is %s", small.name, slowest, failoverTarget)
	}
	for _, s := range sides[1:] {
		ratio := s.median() / small.median()
		if ratio > target {
			miss("a failover of %s takes %.2f times that of %s; the target is %.2f", s.name, ratio, small.name, target)
		}
	}
}

func compareCosts(subjects []*subject, miss missFunc) {
	const targetPercent, targetPeak = 1.0, 256.0
	fmt.Printf("%-32s %26s %14s\n", "", "sent before a first answer", "peak memory")
	for _, s := range subjects {
		s.notePeaks()
		percent := 100 * float64(s.sent) / float64(s.size)
		fmt.Printf("%-32s %13.3f MB %8.3f%% %11.1f MB\n", s.name, float64(s.sent)/megabyte, percent, s.peak)
		if s.sent == 0 {
			miss("the store counted no upload of %s, although writes were acknowledged", s.name)
		}
		if s.large && percent >= targetPercent {
			miss("a new holder of %s sent %.2f%% of it; the target is under %.0f%%", s.name, percent, targetPercent)
		}
		if s.peak >= targetPeak {
			miss("a daemon with %s reached %.1f MB; the target is under %.0f", s.name, s.peak, targetPeak)
		}
	}
	fmt.Println()
}

func measureEach(rounds int, subjects []*subject, measure func(*subject) time.Duration) (sides []*side) {
	for _, s := range subjects {
		sides = append(sides, &side{name: s.name, measure: func() time.Duration { return measure(s) }})
	}
	takeTurns(0, rounds, sides...)
	return sides
}
