package history

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite"

	"torpor/internal/storage/store/storetest"
)

func TestModesTimesLinksAndOddNamesComeBackFromRoundsAndFromABase(t *testing.T) {
	w := newWriter(t, storetest.Dir(t))
	when := time.Unix(1_600_000_000, 123_456_789).UTC()
	entries := []Entry{
		{Path: "data", Kind: Folder, Mode: 0o750, ModTime: when},
		{Path: "data/-empty", Kind: Folder, Mode: 0o777 | fs.ModeSticky, ModTime: when},
		{Path: "data/link", Kind: Symlink, Mode: 0o777, ModTime: when, Target: "/no/\xffwhere"},
		{Path: "data/shared", Kind: Folder, Mode: 0o770 | fs.ModeSetgid, ModTime: when.Add(time.Hour)},
		{Path: "data/shared/\xff\n\\ ..", Kind: File, Mode: 0o444, ModTime: when, Size: 4, Database: true, Folded: true},
		{Path: "data/void", Kind: File, Mode: 0o755, ModTime: when},
		{Path: "home", Kind: Folder, Mode: 0o710, ModTime: when},
	}
	for _, e := range slices.Backward(entries) {
		c := w.difference("", "", []byte("text")[:e.Size])
		c.Entry = e
		w.change(c)
	}
	meta := Meta{Build: "1.1", Migrated: []string{"a", "b"}, Trial: "t1"}
	w.next.Meta = meta
	w.save()
	for range 2 {
		point := w.newest()
		if got := slices.Collect(point.Entries()); !reflect.DeepEqual(got, entries) || !reflect.DeepEqual(point.Meta, meta) {
			t.Fatalf("entries %+v, meta %+v", got, point.Meta)
		}
		dir := wantRestored(t, point, contents{entries[4].Path[len(inData):]: []byte("text"), "void": nil})
		for _, e := range entries {
			info, err := os.Lstat(filepath.Join(dir, e.Path))
			ok(t, err)
			target, _ := os.Readlink(filepath.Join(dir, e.Path))
			if info.Mode()&^fs.ModeType != e.Mode || !info.ModTime().Equal(e.ModTime) || target != e.Target {
				t.Errorf("%q has mode %s, time %s and target %q", e.Path, info.Mode(), info.ModTime(), target)
			}
		}
		if err := point.Restore(t.Context(), dir, nil); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a restore over data gives %v", err)
		}
		w.tidy(week)
	}
}

func TestARealDatabaseSurvivesGrowthVacuumANewPageSizeAndCompaction(t *testing.T) {
	path := filepath.Join(t.TempDir(), "app.db")
	db, err := sql.Open("sqlite", path+"?_pragma=synchronous(off)")
	ok(t, err)
	defer func() { ok(t, db.Close()) }()
	db.SetMaxOpenConns(1)
	w := newWriter(t, storetest.Dir(t))
	insert := "INSERT INTO t SELECT randomblob(3000) FROM (VALUES (1),(2),(3),(4),(5))"
	for i, statement := range []string{
		"CREATE TABLE t (v)", insert, insert, insert, "DELETE FROM t WHERE rowid % 3 > 0", "VACUUM", insert,
		insert, "PRAGMA page_size = 1024; VACUUM", insert, insert, insert,
	} {
		_, err := db.Exec(statement)
		ok(t, err)
		image, err := os.ReadFile(path)
		ok(t, err)
		w.file("app.db", image)
		w.save()
		wantInMemory(t, w.newest(), w.folder)
		if i%4 == 2 {
			w.tidy(0)
		}
	}
	restored, err := sql.Open("sqlite", filepath.Join(wantRestored(t, w.newest(), w.folder), "data/app.db"))
	ok(t, err)
	defer func() { ok(t, restored.Close()) }()
	var verdict string
	var rows int
	ok(t, restored.QueryRow("SELECT *, (SELECT count(*) FROM t) FROM pragma_integrity_check").Scan(&verdict, &rows))
	if verdict != "ok" || rows != 30 {
		t.Fatalf("%s, with %d rows", verdict, rows)
	}
}

func TestASmallRoundIsOneWriteAndARenameCarriesNoContent(t *testing.T) {
	m := newMemory()
	counted := &storetest.Faulty{Store: m}
	w := newWriter(t, counted)
	data := noise(w.rng, 100_000)
	w.file("old", data)
	w.save()
	w.remove("old")
	w.fileFrom("new", "old", data)
	w.save()
	if size := len(m.objects[m.keys(roundsFolder)[1]]); counted.Calls() != 2 || size > 400 {
		t.Fatalf("%d calls, and the rename has %d bytes", counted.Calls(), size)
	}
	wantRestored(t, w.newest(), w.folder)
}

func TestARetriedUploadWritesTheSameObjectsAndSkipsConfirmedPacks(t *testing.T) {
	m := newMemory()
	faulty := &storetest.Faulty{Store: m}
	w := newWriter(t, faulty)
	w.file("large", noise(w.rng, 14<<20))
	round := w.round()
	faulty.SetHook(func(_ context.Context, call storetest.Call) error {
		if strings.Contains(call.Key, roundsFolder+"0") {
			return errInjected
		}
		return nil
	})
	if err := w.h.Upload(t.Context(), round, nil); err == nil || len(m.keys(packsFolder)) != 2 || len(w.points()) > 0 {
		t.Fatal(err, m.keys(""))
	}
	faulty.SetHook(nil)
	calls := faulty.Calls()
	var reports [][2]int64
	record := func(done, total int64) { reports = append(reports, [2]int64{done, total}) }
	ok(t, w.h.Upload(t.Context(), round, record))
	first := m.snapshot()
	ok(t, w.h.Upload(t.Context(), round, nil))
	calls = faulty.Calls() - calls
	if calls != 2 || !maps.EqualFunc(m.objects, first, bytes.Equal) {
		t.Fatalf("two retries made %d calls, and left %v", calls, m.keys(""))
	}
	ok(t, w.newest().Restore(t.Context(), t.TempDir(), record))
	if complete := [2]int64{14 << 20, 14 << 20}; len(reports) != 15 || reports[0] != complete || reports[14] != complete {
		t.Errorf("progress: %v", reports)
	}
	w.tidy(0)
	wantInMemory(t, w.newest(), w.folder)
}

func TestTenThousandSmallFilesTakeAFewCalls(t *testing.T) {
	counted := &storetest.Faulty{Store: newMemory()}
	w := newWriter(t, counted)
	for i := range 10_000 {
		w.file(fmt.Sprintf("%d/%d", i%50, i), noise(w.rng, 900))
	}
	w.save()
	wantRestored(t, w.newest(), w.folder)
	if counted.Calls() > 15 {
		t.Fatalf("%d calls", counted.Calls())
	}
}

func TestTwelveThousandRoundsRestoreAndCompactInBoundedMemory(t *testing.T) {
	m := newMemory()
	watched := &storetest.Faulty{Store: m}
	w := newWriter(t, watched)
	w.file("app.db", w.pages(2))
	for w.save(); w.Round < 12_000; w.save() {
		w.scribble("app.db")
	}

	heap := func() int64 {
		var stats runtime.MemStats
		// A pool's spare buffers outlive one collection.
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	var calls, growth atomic.Int64
	// Other calls wait during a measurement, or their garbage would count.
	var measuring sync.Mutex
	watched.SetHook(func(context.Context, storetest.Call) error {
		measuring.Lock()
		defer measuring.Unlock()
		if calls.Add(1)%5_900 == 0 {
			growth.Store(max(growth.Load(), heap()-before))
		}
		return nil
	})
	wantRestored(t, w.newest(), w.folder)
	w.tidy(week)
	t.Logf("the heap grew by %d MiB", growth.Load()>>20)
	// The pages alone come to 47 MiB.
	if growth.Load() == 0 || growth.Load() > 24<<20 {
		t.Errorf("the heap grew by %d MiB", growth.Load()>>20)
	}
	if points := w.points(); len(points) != maxRounds || len(m.keys(roundsFolder)) != maxRounds {
		t.Errorf("%d points are left, down to %s", len(points), points[len(points)-1])
	}
	calls.Store(0)
	wantRestored(t, w.newest(), w.folder)
	if calls.Load() > 20 {
		t.Errorf("a restore from the base takes %d calls", calls.Load()/2)
	}
}

func TestTimesOfAnyDateComeBack(t *testing.T) {
	w := newWriter(t, newMemory())
	for _, year := range []int{1, 1969, 2500} {
		w.now = time.Date(year, 1, 1, 0, 0, 0, year-1, time.UTC)
		w.file(fmt.Sprint(year), nil)
	}
	saved := w.next.Changes
	w.now = dawn
	w.save()
	point := w.newest()
	dir := wantRestored(t, point, w.folder)
	for i, c := range saved {
		// A file system clamps a time to its own range, so a second file shows what it can have.
		probe := filepath.Join(dir, "probe")
		ok(t, os.WriteFile(probe, nil, 0o600))
		when := unix.Timespec{Sec: c.ModTime.Unix(), Nsec: int64(c.ModTime.Nanosecond())}
		ok(t, unix.UtimesNano(probe, []unix.Timespec{when, when}))
		want, err := os.Stat(probe)
		ok(t, err)
		got, err := os.Stat(filepath.Join(dir, c.Path))
		ok(t, err)
		if !got.ModTime().Equal(want.ModTime()) || !slices.Collect(point.Entries())[i].ModTime.Equal(c.ModTime) {
			t.Errorf("%s is listed with %s, and restored with %s", c.Path, slices.Collect(point.Entries())[i].ModTime, got.ModTime())
		}
	}
}

func TestHolesComeBackAsHoles(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	w.file("sparse", slices.Concat(noise(w.rng, 1<<20), make([]byte, 4<<20), []byte("end")))
	w.save()
	w.file("sparse", slices.Concat(make([]byte, 5<<20), []byte("end"), make([]byte, 1<<20)))
	w.save()
	for range 2 {
		var stat unix.Stat_t
		ok(t, unix.Stat(filepath.Join(wantRestored(t, w.newest(), w.folder), "data/sparse"), &stat))
		if stat.Blocks*512 > 256<<10 {
			t.Errorf("the file takes %d bytes of disk", stat.Blocks*512)
		}
		w.tidy(0)
	}
	if m.size() > 4000 {
		t.Errorf("the file takes %d bytes of the store", m.size())
	}
}

// A file's last block is read, and the file then grows by zeros, within one round.
func TestAWriteThatEndsWithinABlockLeavesZerosAfterIt(t *testing.T) {
	w := newWriter(t, newMemory())
	w.file("a", []byte("old and long"))
	w.save()
	w.file("a", []byte("new\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"))
	round := w.round()
	round.Changes[0].Writes[0].Length = 3
	ok(t, w.h.Upload(t.Context(), round, nil))
	dir := t.TempDir()
	ok(t, w.newest().Restore(t.Context(), dir, nil))
	if got, err := os.ReadFile(filepath.Join(dir, "data/a")); err != nil || string(got) != "new"+strings.Repeat("\x00", 11) {
		t.Fatalf("restored %q, %v", got, err)
	}
}
