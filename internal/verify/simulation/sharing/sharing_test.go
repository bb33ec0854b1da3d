//go:build !race

// One call runs at a time, so the race detector would only slow it.

package sharing

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"

	"torpor/internal/core/claim"
	"torpor/internal/storage/history"
)

var (
	first = flag.Uint64("first", 1, "the first seed to play")
	seeds = flag.Uint64("seeds", 20, "how many seeds to play")
)

func play(t *testing.T, seed uint64, tally map[string]int) (err error) {
	// The history package makes its codecs at their first use. Made inside a bubble, their channels would work in no other.
	outside := newWorld(t.Context(), 0, os.TempDir(), nil).reader
	start := claim.Position{Epoch: 1, Round: 1}
	if err := outside.Upload(t.Context(), &history.Round{Position: start}, nil); err != nil {
		return err
	}
	if _, err := outside.Load(t.Context(), start); err != nil {
		return err
	}
	// The random part of a key decides between two bases of one round.
	cryptotest.SetGlobalRandom(t, seed)
	scratch := t.TempDir()
	synctest.Test(t, func(t *testing.T) { err = newWorld(t.Context(), seed, scratch, tally).play() })
	return err
}

func TestEverySeedKeepsItsPointsAndThenLetsThemExpire(t *testing.T) {
	tally := map[string]int{}
	for seed := *first; seed < *first+*seeds; seed++ {
		if err := play(t, seed, tally); err != nil {
			t.Fatalf("%v\nreplay it with: go test ./internal/verify/simulation/sharing -run EverySeed -seeds 1 -first %d", err, seed)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tally)) {
		t.Logf("%9d %s", tally[name], name)
	}
	if *seeds == 1 {
		return
	}
	for _, name := range []string{
		"shared files", "restores", "takeovers", "planned moves", "standby refreshes", "files kept from an earlier copy", "refusals by the guard",
		"late deletes after a takeover", "late deletes after a move", "late uploads after a takeover", "late uploads after a move",
	} {
		if tally[name] == 0 {
			t.Errorf("no seed had any %s", name)
		}
	}
}

func TestASeedPlaysTheSameWayTwice(t *testing.T) {
	for seed := range uint64(3) {
		once, again := map[string]int{}, map[string]int{}
		_, _ = play(t, seed, once), play(t, seed, again)
		if len(once) == 0 || !maps.Equal(once, again) {
			t.Errorf("seed %d went two ways: %v and %v", seed, once, again)
		}
	}
}
