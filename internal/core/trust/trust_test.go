package trust

import (
	"strings"
	"testing"

	"torpor/internal/core/claim"
)

func at(epoch, round uint64) claim.Position { return claim.Position{Epoch: epoch, Round: round} }

// world is what the store and the disk answer.
type world struct {
	live                claim.Position
	newest              Stored
	later, empty, older bool
	opened              Opened
	missing             string
}

var damaged = Stored{Damaged: true}

// maxSteps ends a transcript that repeats a question.
const maxSteps = 10

func compare(t *testing.T, steps []string, why, want string) {
	t.Helper()
	got := strings.Join(steps, "; ")
	if why != "" {
		got += ": " + why
	}
	if got != want {
		t.Errorf("\n got: %s\nwant: %s", got, want)
	}
}

// wakes answers the questions of w, and compares them and the verdict with a transcript.
func (in world) wakes(t *testing.T, w Wake, want string) {
	t.Helper()
	var steps []string
	for range maxSteps {
		step, why := w.Next()
		steps = append(steps, string(step))
		switch step {
		case WakeFindLive:
			w.Live = Known(in.live)
		case WakeReadNewest:
			w.Newest = Known(in.newest)
		case WakeCheckMarker:
			w.Unfenced = true
		case WakeFindLater:
			w.Later = Known(in.later)
		case WakeOpenCopy:
			w.Opened = Known(in.opened)
		case WakeFetch, WakeSetAside, WakeResume, WakeRepair:
			compare(t, steps, why, want)
			return
		}
	}
	t.Errorf("no verdict after %q", steps)
}

// recovers is wakes for a Recovery.
func (in world) recovers(t *testing.T, r Recovery, want string) {
	t.Helper()
	var steps []string
	for range maxSteps {
		step, why := r.Next()
		steps = append(steps, string(step))
		switch step {
		case RecoveryCheckMarker:
			r.Unfenced = true
		case RecoveryReadNewest:
			r.Newest = Known(in.newest)
		case RecoveryCheckEmpty:
			r.Empty = Known(in.empty)
		case RecoveryReadOlder:
			r.Older = Known(in.older)
		case RecoveryCompareFiles, RecoveryCompareDatabases:
			r.Missing = Known(in.missing)
		case RecoveryPostpone, RecoverySetAside, RecoveryNewEpoch:
			compare(t, steps, why, want)
			return
		}
	}
	t.Errorf("no verdict after %q", steps)
}

func stoppedAt(local claim.Position) Wake {
	return Wake{Recorded: true, Local: local, Source: at(2, 5)}
}

func rebooted() Wake {
	w := stoppedAt(at(2, 5))
	w.Rebooted = true
	return w
}

func TestACurrentCopyResumesWithoutAStoreCall(t *testing.T) {
	world{}.wakes(t, stoppedAt(at(2, 5)), "open the copy; resume")
	world{}.wakes(t, stoppedAt(at(2, 6)), "open the copy; resume")
}

func TestAMissingOldOrChangedCopyIsNotUsed(t *testing.T) {
	world{}.wakes(t, stoppedAt(at(0, 0)), "fetch")
	world{}.wakes(t, Wake{Source: at(2, 5)}, "set aside: its record is missing")
	world{}.wakes(t, stoppedAt(at(2, 4)), "set aside: it is at point 2.4, and the host has reached 2.5")
	world{}.wakes(t, stoppedAt(at(1, 9)), "set aside: it is at point 1.9, and the host has reached 2.5")
	world{}.wakes(t, stoppedAt(at(3, 9)), "set aside: it is at point 3.9, and the host has reached 2.5")
	world{opened: Opened{Changed: "a file differs", StoreDamaged: true}}.wakes(t, stoppedAt(at(2, 5)), "open the copy; set aside: a file differs")
}

func TestAfterARebootTheCopyIsComparedWithTheStore(t *testing.T) {
	const asked = "find the live epoch; read the newest point; "
	world{live: at(2, 5), newest: Stored{At: at(2, 5)}}.wakes(t, rebooted(), asked+"open the copy; resume")
	world{newest: Stored{At: at(2, 6)}}.wakes(t, rebooted(), asked+"set aside: it is at point 2.5, and the store has 2.6")
	world{live: at(3, 1)}.wakes(t, rebooted(), "find the live epoch; set aside: it is at point 2.5, and the store has 3.1")
}

func TestOnlyACurrentAndUnchangedCopyRepairsTheStore(t *testing.T) {
	const asked = "find the live epoch; read the newest point; check the fence marker; look for a later round; "
	world{newest: damaged}.wakes(t, rebooted(), asked+"open the copy; repair")
	world{newest: damaged, later: true}.wakes(t, rebooted(), asked+"set aside: it is at point 2.5, and the store shows that the host went further")
	world{newest: damaged, opened: Opened{Changed: "a file differs"}}.wakes(t, rebooted(), asked+"open the copy; set aside: a file differs")
	world{opened: Opened{StoreDamaged: true}}.wakes(t, stoppedAt(at(2, 5)), "open the copy; repair")
}

func TestACopyInFormat1StartsANewEpochUnlessItWasChanged(t *testing.T) {
	world{opened: Opened{FirstFormat: true}}.wakes(t, stoppedAt(at(2, 5)), "open the copy; repair")
	world{opened: Opened{FirstFormat: true, Changed: "a file differs"}}.wakes(t, stoppedAt(at(2, 5)), "open the copy; set aside: a file differs")
}

func crashed() Recovery {
	return Recovery{Holder: true, Standing: true, Local: at(2, 1), Source: at(2, 5)}
}

const recoveryAsked = "check the fence marker; read the newest point; check for an empty folder; "

func TestOnlyTheHoldersCopyOfThisEpochAndBootIsRecovered(t *testing.T) {
	world{}.recovers(t, crashed(), recoveryAsked+"compare files; new epoch")
	world{}.recovers(t, Recovery{}, "postpone")
	world{}.recovers(t, Recovery{Standing: true}, "set aside: the host has gone to another node")
	old, restarted := crashed(), crashed()
	old.Local, restarted.Rebooted = at(1, 9), true
	world{}.recovers(t, old, "set aside: it is not a copy of the host's current epoch")
	world{}.recovers(t, restarted, "set aside: the machine stopped while the host ran, so its disk may lack recent writes")
}

func TestAPartialCopyIsNotRecovered(t *testing.T) {
	world{missing: "a.txt"}.recovers(t, crashed(), recoveryAsked+`compare files; set aside: it lacks "a.txt"`)
	async := crashed()
	async.Async = true
	world{}.recovers(t, async, recoveryAsked+"compare databases; new epoch")
	world{empty: true, missing: "a.txt"}.recovers(t, async, recoveryAsked+`compare files; set aside: it lacks "a.txt"`)
}

func TestRecoveryFromADamagedStoreComparesWithAnOlderPoint(t *testing.T) {
	world{newest: damaged, empty: true}.recovers(t, crashed(), recoveryAsked+"set aside: it is empty")
	world{newest: damaged}.recovers(t, crashed(), recoveryAsked+"read an older point; new epoch")
	world{newest: damaged, older: true, missing: "a.db"}.recovers(t, crashed(), recoveryAsked+`read an older point; compare databases; set aside: it lacks "a.db"`)
}

func TestAStopIsCleanOnlyIfReplicationRanUnderALeaseToTheEnd(t *testing.T) {
	for stop, want := range map[Stop]StopVerdict{
		{Attached: true, Local: at(2, 5)}:  StopSave,
		{Attached: true, LeaseEnded: true}: StopRecover,
		{Local: at(2, 5)}:                  StopRecover,
		{Attached: true, Landing: true}:    StopDrop,
		{}:                                 StopDrop,
	} {
		if got := stop.Verdict(); got != want {
			t.Errorf("%+v: got %s, want %s", stop, got, want)
		}
	}
}

func TestACopyIsDroppedOnlyOnceALaterEpochReplacesIt(t *testing.T) {
	for release, want := range map[Release]ReleaseVerdict{
		{Local: at(2, 5), Source: at(3, 1), Last: 2}:               ReleaseDrop,
		{Local: at(2, 5), Source: at(2, 5), Last: 2}:               ReleaseSetAside,
		{Local: at(2, 5), Source: at(3, 1), Last: 1}:               ReleaseKeep,
		{Local: at(2, 5), Source: at(3, 1), Last: 2, Holder: true}: ReleaseKeep,
		{Source: at(3, 1), Last: 2}:                                ReleaseKeep,
	} {
		if got, _ := release.Verdict(); got != want {
			t.Errorf("%+v: got %s, want %s", release, got, want)
		}
	}
}
