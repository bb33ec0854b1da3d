package hostdata

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/storage/history"
)

func TestAnEvictionRepairsADamagedStoreBeforeItLetsGo(t *testing.T) {
	r := newRig(t)
	r.sqlite = true
	r.live(2)
	r.corrupt(r.roundKey(2))
	r.evict()
	equal(t, "the epoch", r.claim().Source.Epoch, 2)
	r.survives()
}

func TestARestoreGoesBackAndKeepsWhatItReplacesRestorable(t *testing.T) {
	r := newRig(t)
	r.sqlite = true
	r.live(1)
	early := r.claim().Source
	r.live(2)
	for i, point := range []claim.Position{early, r.claim().Source} {
		d := r.data()
		r.must(d.Restore(t.Context(), r.beginRestore(point)))
		r.sleep(d)
		equal(t, "the restore is unfinished", r.giveUp(), false)
		d = r.wake()
		r.hasNotes(1 + 2*i)
		r.sleep(d)
		equal(t, "the epoch", r.claim().Source.Epoch, uint64(2+i))
	}
	r.survives()
}

func TestARestoreSharesNoDamagedPiece(t *testing.T) {
	r := newRig(t)
	r.live(1)
	// The last byte is of the seed's content, which the restore takes from the local folder.
	key := r.roundKey(1)
	body, err := r.store.Store.Get(t.Context(), key, 0, -1)
	r.must(err)
	data, err := io.ReadAll(body)
	r.must(errors.Join(err, body.Close()))
	data[len(data)-1] ^= 1
	r.must(r.store.Store.Put(t.Context(), key, data))

	d := r.data()
	r.must(d.Restore(t.Context(), r.beginRestore(r.claim().Source)))
	r.sleep(d)
	point, err := d.history.Newest(t.Context(), r.claim().Source)
	r.must(err)
	r.must(point.Check(t.Context()))
	r.survives()
}

func TestARestoreThatFailsLeavesTheOnlyGoodCopyInUse(t *testing.T) {
	for _, call := range []string{"state.TakeEpoch", "put", "state.CommitEpoch"} {
		t.Run(call, func(t *testing.T) {
			r := newRig(t)
			r.live(2)
			r.lose(r.roundKey(3))
			r.failAt(call)
			d := r.data()
			if err := d.Restore(t.Context(), r.beginRestore(claim.Position{Epoch: 1, Round: 2})); !errors.Is(err, errInjected) {
				t.Fatalf("the restore gave %v", err)
			}
			r.failAt()
			r.sleep(d)
			r.giveUp()
			r.live(0)
			equal(t, "folders set aside", r.aside(), 0)
		})
	}
}

func TestAHostThatOnlyWakesBrieflyIsStillCompacted(t *testing.T) {
	r := newRig(t)
	for range 3 {
		r.live(stopRounds / 4)
	}
	equal(t, "bases before enough rounds", len(r.keys(".seal")), 0)
	r.restart()
	r.live(stopRounds / 4)
	equal(t, "bases", len(r.keys(".seal")), 1)
	calls := r.store.Calls()
	r.live(0)
	equal(t, "store calls after the compaction", r.store.Calls(), calls)
	r.survives()
}

func (r *rig) delete(purge bool) {
	r.do(state.Enqueue{Host: ada, Action: queue.Destroy, Key: "d1", Purge: purge})
	equal(r.t, "discarding before the evidence", fault.CodeOf(r.Discard(ada)), fault.Stale)
	r.do(state.Park{Host: ada, Stop: claim.Stop{By: r.self(), Fence: r.claim().TransitionFence()}})
	r.must(r.Discard(ada))
	if _, err := os.Stat(string(r.host)); !os.IsNotExist(err) {
		r.t.Fatalf("the host's folder is left: %v", err)
	}
}

func withFolderAside(t *testing.T) *rig {
	r := newRig(t)
	r.live(1)
	r.must(os.Remove(r.file("seed")))
	r.live(1)
	equal(t, "folders set aside", r.aside(), 1)
	return r
}

func TestAPurgeLeavesNothingOnTheNode(t *testing.T) {
	r := withFolderAside(t)
	r.delete(true)
	equal(t, "folders set aside", r.aside(), 0)
}

func TestADeleteKeepsWhatIsStoredOrSetAside(t *testing.T) {
	r := withFolderAside(t)
	objects := len(r.keys(""))
	r.delete(false)
	r.must(r.Expire())
	equal(t, "objects", len(r.keys("")), objects)
	equal(t, "folders set aside", r.aside(), 1)
}

func TestAFolderSetAsideExpiresAndAnOperatorsOwnDoesNot(t *testing.T) {
	r := withFolderAside(t)
	for _, name := range []string{"life-a." + time.Now().Add(-time.Minute).UTC().Format(untilLayout), "life-a.keep"} {
		r.must(os.Mkdir(filepath.Join(r.cfg.Aside, name), 0o700))
	}
	r.must(r.Expire())
	equal(t, "folders set aside", r.aside(), 2)
}

func TestPointsAndFoldersSetAsideExpireByTheSureTimeAndNotByTheWallClock(t *testing.T) {
	r := withFolderAside(t)
	r.live(3)
	tidyAt := func(offset time.Duration) (objects int) {
		r.quiet()
		r.cfg.SureTime = func() time.Time { return time.Now().Add(offset) }
		r.must(r.compactOnce(t.Context(), ada))
		r.must(r.Expire())
		return len(r.keys("hosts/"))
	}
	r.must(os.Mkdir(filepath.Join(r.cfg.Aside, "life-a."+time.Now().Add(-time.Minute).UTC().Format(untilLayout)), 0o700))
	before := tidyAt(-time.Hour)
	equal(t, "folders set aside, with the wall clock ahead", r.aside(), 2)
	equal(t, "old points go once their time has come", tidyAt(1000*time.Hour) < before, true)
	equal(t, "folders set aside by then", r.aside(), 0)
}

func TestACopyExistsOnlyOnceItsDataDoes(t *testing.T) {
	r := newRig(t)
	r.live(2)
	create := state.CreateHost{Host: state.HostRef{Name: "bob.test", Incarnation: "life-b"}, App: app}
	r.failAt("put hosts/life-b/0000000000000001/live")
	if _, _, err := r.Copy(t.Context(), r.claim(), claim.Position{}, create); !errors.Is(err, errInjected) {
		t.Fatalf("the copy gave %v", err)
	}
	equal(t, "hosts", r.State().HostCount(), 1)
	r.failAt()
	create.Host.Incarnation = "life-c"
	after, _, err := r.Copy(t.Context(), r.claim(), claim.Position{}, create)
	r.must(err)
	equal(t, "reservations left to expire", len(slices.Collect(after.Remains())), 1)
	bob, err := after.Find(create.Host)
	r.must(err)
	r.must(r.Read(t.Context(), bob, claim.Position{}, func(_ *history.Point, dir string) error {
		_, err := os.Stat(filepath.Join(dir, history.DataFolder, "note-2"))
		return err
	}))
}

func TestACopyOfAHalfMigratedPointGoesBackEvenWhereLaterRoundsAreUnheardOf(t *testing.T) {
	r := newRig(t)
	d := r.wake()
	saveWith := func(build string, undo claim.Position) claim.Position {
		d.Replica().ChangeMeta(func(meta *history.Meta) { meta.Build, meta.Undo = build, undo })
		r.write(d, 1)
		return d.Replica().Status().Position
	}
	before := saveWith("b0", claim.Position{})
	during := saveWith("b1", before)
	saveWith("b1", claim.Position{})
	r.sleep(d)
	passed := *r.claim()
	passed.Good, passed.Source = buildid.Parse("b1"), before

	at, content, err := r.join(t, "n2", "east").chooseForCopy(t.Context(), &passed, during)
	r.must(err)
	equal(t, "the point that is copied", at, before)
	equal(t, "its build", content, "b0")
}
