package hostdata

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func (r *rig) recordFile() string { return filepath.Join(string(r.host), "record") }

type trustCase struct {
	happen func(*rig)
	// epoch is the source after the next wake, and aside the number of folders set aside.
	epoch uint64
	aside int
}

func checkTrust(t *testing.T, cases map[string]trustCase, prepare func(*rig)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			prepare(r)
			c.happen(r)
			r.live(0)
			equal(t, "the epoch", r.claim().Source.Epoch, c.epoch)
			equal(t, "folders set aside", r.aside(), c.aside)
			r.survives()
		})
	}
}

func TestASleeperWakesOnItsNewestData(t *testing.T) {
	rolledBack := func(withRaft bool, meanwhile func(*rig)) func(*rig) {
		return func(r *rig) {
			rollBack := r.snapshot(withRaft)
			meanwhile(r)
			rollBack()
		}
	}
	checkTrust(t, map[string]trustCase{
		"after a restart":                   {(*rig).restart, 1, 0},
		"after a reboot":                    {(*rig).reboot, 1, 0},
		"after an eviction":                 {(*rig).evict, 2, 0},
		"on an old snapshot":                {rolledBack(false, func(r *rig) { r.live(2) }), 2, 1},
		"on an old snapshot of Raft too":    {rolledBack(true, func(r *rig) { r.live(2) }), 2, 1},
		"on a snapshot of an earlier epoch": {rolledBack(false, func(r *rig) { r.evict(); r.live(1) }), 3, 1},
		"when Raft has forgotten epochs":    {rolledBack(true, func(r *rig) { r.evict(); r.live(1); r.evict(); r.live(1) }), 4, 1},
		"when the store is behind":          {func(r *rig) { r.lose(r.roundKey(r.claim().Source.Round)); r.reboot() }, 2, 0},
		"when the store lacks the host":     {func(r *rig) { r.lose(r.keys("")...); r.reboot() }, 2, 0},
		"with a file missing":               {func(r *rig) { r.must(os.Remove(r.file("note-1"))) }, 2, 1},
		"with the folder missing":           {func(r *rig) { r.must(os.RemoveAll(r.host.Data())) }, 2, 0},
		"with the folder emptied":           {func(r *rig) { r.must(emptyFolder(r.host.Data())) }, 2, 0},
		"with a damaged record":             {func(r *rig) { r.must(os.Truncate(r.recordFile(), 100)) }, 2, 1},
		"with no record":                    {func(r *rig) { r.must(os.Remove(r.recordFile())) }, 2, 1},
	}, func(r *rig) { r.sqlite = true; r.live(2) })
}

func TestAnUncleanStopLosesNothingThatWasAcknowledged(t *testing.T) {
	checkTrust(t, map[string]trustCase{
		"and the folder seeds the epoch": {func(*rig) {}, 2, 0},
		"nor what only the folder has":   {func(r *rig) { r.wake(); r.jot(); r.restart() }, 3, 0},
		"after a reboot":                 {(*rig).reboot, 2, 1},
		"with a file missing":            {func(r *rig) { r.must(os.Remove(r.file("note-1"))) }, 2, 1},
		"with a file emptied":            {func(r *rig) { r.must(os.Truncate(r.file("note-1"), 0)) }, 2, 1},
		"with the WAL missing":           {func(r *rig) { r.crashWithWAL(); r.must(os.Remove(r.file("notes.db-wal"))) }, 3, 1},
		"with commits in the WAL":        {(*rig).crashWithWAL, 3, 0},
		"with the folder missing":        {func(r *rig) { r.must(os.RemoveAll(r.host.Data())) }, 2, 0},
		"with the folder emptied":        {func(r *rig) { r.must(emptyFolder(r.host.Data())) }, 2, 0},
		"with a damaged record":          {func(r *rig) { r.must(os.Truncate(r.recordFile(), 100)) }, 2, 1},
		"with a round lost":              {func(r *rig) { r.lose(r.roundKey(2)) }, 2, 0},
		"under async, with the database missing": {func(r *rig) {
			r.config.Durability = config.Async
			r.must(os.Remove(r.file("notes.db")))
		}, 2, 1},
	}, func(r *rig) { r.sqlite = true; r.live(1); r.write(r.wake(), 2); r.restart() })
}

func TestAHostWithNoGoodCopyIsRefusedAndItsFolderKept(t *testing.T) {
	for name, happen := range map[string]func(*rig){
		"an old snapshot, and a gap in the store": func(r *rig) {
			rollBack, next := r.snapshot(true), r.claim().Source.Round+1
			r.live(2)
			r.lose(r.roundKey(next))
			rollBack()
		},
		"an old snapshot, and a corrupt newest round": func(r *rig) {
			rollBack := r.snapshot(true)
			r.live(1)
			r.corrupt(r.roundKey(r.claim().Source.Round))
			rollBack()
		},
		"a changed folder, and a lost round that only the record knows of": func(r *rig) {
			r.failAt("state.NoteSaved")
			r.live(1)
			r.restart()
			r.failAt()
			r.lose(r.roundKey(r.Status(r.claim()).Position.Round))
			r.must(os.Remove(r.file("note-1")))
		},
		"an unclean stop, a lost round and a missing database": func(r *rig) {
			d := r.wake()
			r.write(d, 2)
			last := d.Replica().Status().Position.Round
			r.restart()
			r.lose(r.roundKey(last - 1))
			r.must(os.Remove(r.file("notes.db")))
		},
		"no record, and an emptied store": func(r *rig) {
			r.lose(r.keys("")...)
			r.must(os.Remove(r.recordFile()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.sqlite = true
			r.live(1)
			happen(r)
			r.refuses(fault.DataDamaged)
			r.refuses(fault.DataDamaged)
			equal(t, "the epoch", r.claim().Source.Epoch, 1)
			equal(t, "folders set aside", r.aside(), 1)
		})
	}
}

func TestASnapshotFromBeforeTheFirstWakeDoesNotStartBlank(t *testing.T) {
	r := newRig(t)
	rollBack := r.snapshot(true)
	r.live(2)
	rollBack()
	r.survives()
}

func TestAStoreThatIsAwayDoesNotVouchForAnOldSnapshot(t *testing.T) {
	r := newRig(t)
	r.live(1)
	rollBack := r.snapshot(true)
	r.live(1)
	rollBack()
	mounted := r.store.Store
	r.store.Store = storetest.Dir(t)
	r.refuses(fault.StoreUnavailable)
	r.store.Store = mounted
	r.survives()
}

func TestAWakeFromLocalDiskCallsNeitherTheStoreNorRaft(t *testing.T) {
	r := newRig(t)
	r.sqlite = true
	r.live(1)
	r.reboot()
	r.live(0)
	r.restart()
	calls, index := r.store.Calls(), r.State().Meta().Index
	r.live(0)
	equal(t, "store calls", r.store.Calls(), calls)
	equal(t, "the log's index", r.State().Meta().Index, index)
}

func TestAStopIsRecordedOnlyOnceEverythingIsSaved(t *testing.T) {
	r := newRig(t)
	d := r.wake()
	r.failAt("put")
	r.jot()
	if err := finish(t.Context(), d); !errors.Is(err, errInjected) {
		t.Fatalf("the stop gave %v", err)
	}
	record, err := r.host.Read()
	r.must(err)
	equal(t, "the proof", record.Proof, "")
	r.failAt()
	r.sleep(d)
	equal(t, "the position in Raft", r.claim().Source, claim.Position{Epoch: 1, Round: 2})
	r.survives()
}

func TestAStopEndsThoughFilesWereRemovedUnderIt(t *testing.T) {
	for name, path := range map[string]func(*rig) string{
		"the record":        (*rig).recordFile,
		"the data folder":   func(r *rig) string { return r.host.Data() },
		"the host's folder": func(r *rig) string { return string(r.host) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			d := r.wake()
			r.write(d, 1)
			r.must(os.Rename(path(r), filepath.Join(r.root, "gone")))
			r.sleep(d)
			r.survives()
		})
	}
}

func TestRecoveryUnderAFenceMarkerTakesNoEpoch(t *testing.T) {
	r := newRig(t)
	r.write(r.wake(), 1)
	r.restart()
	r.must(store.Fence(t.Context(), r.store, r.leaseGuard.Current().Enrollment))
	// A node whose cluster does not know of the marker cannot enroll again.
	r.leaseGuard.Stall(store.ErrFenced)
	if err := finish(t.Context(), r.data()); !errors.Is(err, store.ErrFenced) {
		t.Fatalf("the stop gave %v", err)
	}
	equal(t, "epochs taken", r.claim().Attempt, 1)
}

// crashWithWAL ends the daemon while an open connection keeps the newest note out of the main file.
func (r *rig) crashWithWAL() {
	d, db := r.wake(), r.database()
	r.t.Cleanup(func() { _ = db.Close() }) // its folder may be gone
	_, err := db.Exec("SELECT count(*) FROM notes")
	r.must(err)
	r.write(d, 1)
	r.restart()
}

// emptyFolder puts an empty folder in the place of dir.
func emptyFolder(dir string) error { return errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)) }
