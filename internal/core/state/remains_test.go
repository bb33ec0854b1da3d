package state

import (
	"testing"
	"time"
)

func TestAPurgeIsRememberedUntilEveryWorkerHasHadTimeToEraseItsCopy(t *testing.T) {
	l := spread(t).join("edge", "east", Edge).silence("edge", "n3")
	now, purged := ledgerTime, Remains{Deleted: true, Purged: true}
	var uptimes Uptimes
	after := func(pause time.Duration, want bool, when string) {
		t.Helper()
		now = now.Add(pause)
		uptimes = l.Uptimes(uptimes, now)
		if got := l.MayForget(purged, uptimes, now); got != want {
			t.Fatalf("%s, the purge may be forgotten: %v", when, got)
		}
		if !l.MayForget(Remains{Deleted: true}, uptimes, now) {
			t.Fatalf("%s, a plain delete must be remembered", when)
		}
	}
	after(0, false, "at first")
	after(30*lateWrites, false, "while a worker is away")
	l.do(Announce{l.by("n3"), profile})
	after(time.Minute, false, "when the worker has just returned")
	l.silence("edge", "n3")
	after(time.Minute, false, "when it has gone again")
	l.do(Announce{l.by("n3"), profile})
	after(cleanUpTime, false, "when it has returned again")
	after(cleanUpTime, true, "when only an edge is away")
}
