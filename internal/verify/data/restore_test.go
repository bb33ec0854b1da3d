package data

import (
	"slices"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func (s site) history() []wire.Point {
	s.t.Helper()
	return rig.JSON[[]wire.Point](s.n, "host", "points", s.name)
}

// points lists the ids of the host's points, newest first.
func (s site) points() (ids []string) {
	s.t.Helper()
	for _, point := range s.history() {
		ids = append(ids, point.ID)
	}
	return ids
}

func (s site) restore(flags ...string) wire.Restored {
	s.t.Helper()
	return rig.JSON[wire.Restored](s.n, append([]string{"host", "restore", s.name}, flags...)...)
}

// twoVersions deploys a host that goes from its early state to its late one,
// and returns the early point.
func twoVersions(t *testing.T) (s site, early string) {
	t.Helper()
	s = deploy(t, start(t), ledger(t))
	s.add(mainDB, "early")
	s.upload("note", "early")
	s.upload("doomed", "early")
	early = s.point()
	s.add(mainDB, "late")
	s.upload("note", "late")
	s.upload("added", "late")
	s.fs("remove", "doomed", "")
	return s, early
}

func (s site) isEarly() {
	s.t.Helper()
	s.hasRows(mainDB, "early")
	s.hasFile("note", "early")
	s.hasFile("doomed", "early")
	s.lacksFile("added")
}

func (s site) isLate() {
	s.t.Helper()
	s.hasRows(mainDB, "early", "late")
	s.hasFile("note", "late")
	s.hasFile("added", "late")
	s.lacksFile("doomed")
}

func TestPointsAreListedNewestFirstAcrossEpochsWithoutAWake(t *testing.T) {
	s, early := twoVersions(t)
	s.evict()
	s.add(mainDB, "later")
	s.evict()
	history := s.history()
	rig.Equal(t, "the newest point", history[0].ID, s.point())
	rig.Equal(t, "the cause of the newest epoch", history[0].Cause, "wake")
	rig.Equal(t, "the cause of the first", history[len(history)-1].Cause, "create")
	rig.Equal(t, "the early point is listed", slices.Contains(s.points(), early), true)
	if !slices.IsSortedFunc(history, func(a, b wire.Point) int { return b.Time.Compare(a.Time) }) {
		t.Fatalf("the points are out of order: %v", history)
	}
	rig.Contains(t, s.n.Run("host", "points", ada), history[0].ID)
	rig.Equal(t, "the state", s.n.Host(ada).State, "stored")
	rig.Equal(t, "points of a host that never woke", len(s.sibling(bob).points()), 0)
}

func TestARestoreInPlaceLastsAndCanBeUndone(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(site){"awake": func(site) {}, "asleep": site.sleep, "stored": site.evict} {
		t.Run(name, func(t *testing.T) {
			s, early := twoVersions(t)
			prepare(s)
			restored := s.restore("--point", early)
			rig.Equal(t, "the restored point", restored.Point.ID, early)
			s.isEarly()
			s.loseDisk()
			s.isEarly()
			s.restore("--point", restored.Replaced)
			s.isLate()
		})
	}
}

func TestARestoreByTimeTakesTheNewestPointAtOrBeforeIt(t *testing.T) {
	s, early := twoVersions(t)
	history := s.history()
	at := slices.Index(s.points(), early)
	justBeforeTheNext := history[at-1].Time.Add(-time.Nanosecond).In(time.FixedZone("", -7*3600))
	rig.Equal(t, "the point", s.restore("--at", justBeforeTheNext.Format(time.RFC3339Nano)).Point.ID, early)
	s.isEarly()
	rig.Equal(t, "the point", s.restore("--at", history[0].Time.Format(time.RFC3339Nano)).Point.ID, history[0].ID)
	s.isLate()
}

func TestARestoreAsANewHostLeavesTheOldOneAloneAndOutlivesIt(t *testing.T) {
	s, early := twoVersions(t)
	rig.Equal(t, "the new host", s.restore("--point", early, "--as", bob).Host.Name, bob)
	s.restore("--as", cyd)
	s.other(bob).isEarly()
	s.other(bob).add("own.db", "bob")
	s.isLate()
	s.lacksFile("own.db")
	rig.Equal(t, "starts of the original", s.starts(), 1)

	s.other(bob).evict()
	s.n.Run("host", "delete", ada, "--purge", "--yes")
	s.other(bob).isEarly()
	s.other(cyd).isLate()
}

func TestARestoreUnderWritesFailsNoRequestAndKeepsWhatItReplaces(t *testing.T) {
	s, early := twoVersions(t)
	var saved receipts
	clients := saved.write(s)
	clients.await(30)
	restored := s.restore("--point", early)
	clients.await(30)
	clients.stop()
	rig.Equal(t, "refused requests", clients.refused.Load(), 0)

	s.restore("--point", restored.Replaced, "--as", bob)
	lostHere, lostThere := saved.missing(s), saved.missing(s.other(bob))
	rig.Equal(t, "the restore took writes back", len(lostHere) >= 30, true)
	for _, write := range lostHere {
		if slices.Contains(lostThere, write) {
			t.Fatalf("%s was acknowledged, and is neither before the restore nor after it", write)
		}
	}
}

func TestARestoreThatCannotBeDoneChangesNothing(t *testing.T) {
	s, early := twoVersions(t)
	s.sibling(bob)
	s.n.Refuses("not-found", "host", "restore", ada, "--point", "1.99999")
	s.n.Refuses("not-found", "host", "restore", ada, "--at", "2001-01-01T00:00:00Z")
	s.n.Refuses("not-found", "host", "restore", ada, "--point", "99.1", "--as", cyd)
	s.n.Refuses("not-found", "host", "show", cyd)
	s.n.Refuses("taken", "host", "restore", ada, "--point", early, "--as", bob)
	s.n.Try("host", "restore", ada).Exits(t, 2)
	s.n.Try("host", "restore", ada, "--at", "some day").Exits(t, 2)
	s.isLate()
	rig.Equal(t, "starts of the app", s.starts(), 1)
}

func TestARestoreOfADamagedPointLeavesTheHostServingItsData(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.upload("photo", noise("photo", mib))
	point, object := s.point(), s.largestObject()
	s.fs("remove", "photo", "")
	s.add(mainDB, "kept")
	s.evict()
	s.get("/ping")
	rewrite(t, object, flipBit)
	s.n.Try("host", "restore", ada, "--point", point).Exits(t, 1)
	s.hasRows(mainDB, "kept")
	s.lacksFile("photo")
}
