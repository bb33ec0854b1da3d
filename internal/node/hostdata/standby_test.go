package hostdata

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"torpor/cluster"
	"torpor/internal/core/state"
)

func TestUpkeepAloneTakesAStandbyFromADiskThatIsShort(t *testing.T) {
	r := newRig(t)
	r.live(1)
	other := r.join(t, "n2", "east")
	r.do(state.SetStandby{Host: ada, Wanted: true})
	spare := filepath.Join(other.root, "spares", ada.Incarnation)
	// kept restarts the node with that much to keep free, and reports whether the copy outlasts its upkeep.
	kept := func(free int64) bool {
		other.restart()
		other.cfg.Limits.FreeBytes = free
		other.Notice(cluster.Changes{All: true})
		other.standbys[ada.Incarnation].next = time.Now().Add(time.Hour)
		other.Upkeep(t.Context())
		_, err := os.Stat(spare)
		return err == nil
	}
	other.cfg.Limits.FreeBytes = 0
	r.must(other.updateStandby(r.claim()))

	equal(t, "the standby is kept with room to spare", kept(0), true)
	equal(t, "the standby is kept on a disk that is short", kept(math.MaxInt64), false)
}

func TestAFailedPassOfAStandbyIsRepeatedSoonAndThenEverMoreSeldom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s standby
		pauseAfter := func(failed bool) time.Duration {
			s.endPass(failed)
			return time.Until(s.next)
		}
		for _, seconds := range []float64{1, 2, 4, 8, 16, 32, 60, 60} {
			equal(t, "seconds of pause after a failure", pauseAfter(true).Seconds(), seconds)
		}
		equal(t, "the pause after a good pass", pauseAfter(false), updateEvery)
		equal(t, "the pause after the next failure", pauseAfter(true), time.Second)
	})
}
