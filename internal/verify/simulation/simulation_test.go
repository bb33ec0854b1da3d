//go:build !race

// Nothing here runs concurrently, so the race detector would only slow it.

package simulation

import (
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

var (
	seed      = flag.Uint64("seed", 0, "play only this seed, and print its trace")
	first     = flag.Uint64("first", 1, "the first seed to play")
	stopEarly = flag.Bool("stop", false, "stop at the first seed that fails")
	seeds     = flag.Uint64("seeds", 150, "how many seeds to play")
)

func TestEverySeedKeepsThePromisesAndThenMakesProgress(t *testing.T) {
	t.Parallel()
	if *seed != 0 {
		if _, err := Run(Options{Seed: *seed, Trace: os.Stdout}); err != nil {
			t.Fatal(err)
		}
		return
	}
	total := Tally{}
	for seed := *first; seed < *first+*seeds; seed++ {
		tally, err := Run(Options{Seed: seed})
		if err != nil {
			t.Errorf("%v\nreplay it with: go test ./internal/verify/simulation -run EverySeed -seed %d", err, seed)
			if *stopEarly {
				return
			}
		}
		for name, count := range tally {
			total[name] += count
		}
	}
	needed := []string{"acknowledged writes", "idle stops", "hibernations", "takeovers", "recoveries", "repairs", "damaged epochs met after a reboot", "resignations", "CommitMove", "AbandonMove", "HandOver", "Reenroll", "LiftFence"}
	for _, kind := range faults {
		needed = append(needed, kind.name)
	}
	for _, name := range needed {
		if total[name] == 0 {
			t.Errorf("no seed had any %s", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%9d %s", total[name], name)
	}
}

func TestASeedPlaysTheSameWayTwice(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		var first, second strings.Builder
		once, _ := Run(Options{Seed: seed, Trace: &first})
		again, _ := Run(Options{Seed: seed, Trace: &second})
		if first.Len() == 0 || first.String() != second.String() || !maps.Equal(once, again) {
			t.Errorf("seed %d went two ways", seed)
		}
	}
}

func TestLeavingOutASafeguardBreaksAPromise(t *testing.T) {
	t.Parallel()
	// About one seed in a hundred misses each. The search begins at one that did, to be quick for as long as it still does.
	for _, c := range []struct {
		without Safeguard
		first   uint64
		breaks  []string
	}{
		{MarkerCheck, 101, []string{"lost write", "two writers"}},
		{VerifyWait, 1, []string{"unfenced process", "stale read"}},
		{FreshEpoch, 37, []string{"lost write"}},
		{FenceEvidence, 105, []string{"lost write", "two writers"}},
	} {
		t.Run(string(c.without), func(t *testing.T) {
			const tries = 2000
			for seed := c.first; seed < c.first+tries; seed++ {
				_, err := Run(Options{Seed: seed, Without: c.without})
				if err == nil || !slices.ContainsFunc(c.breaks, func(promise string) bool { return strings.Contains(err.Error(), promise) }) {
					continue
				}
				t.Logf("seed %d, %v", seed, err)
				if _, err := Run(Options{Seed: seed}); err != nil {
					t.Errorf("seed %d fails with the safeguard too: %v", seed, err)
				}
				return
			}
			t.Errorf("%d seeds did not miss it", tries)
		})
	}
}
