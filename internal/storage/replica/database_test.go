package replica

import (
	"os"
	"strings"
	"testing"
)

// request does work as the app would between a request's first byte and its answer's.
func (h *host) request(work func()) {
	h.t.Helper()
	h.traffic.begin(nil)
	work()
	h.traffic.end()
	h.save()
}

func (h *host) size(name string) int64 {
	h.t.Helper()
	info, err := os.Stat(h.path(name))
	check(h.t, err)
	return info.Size()
}

func (h *host) chain(name string) string {
	h.t.Helper()
	if h.files[name].Chain == "" {
		h.t.Fatalf("%s is saved as a plain file", name)
	}
	return h.files[name].Chain
}

func TestCheckpointsBoundTheWALAndFailNoWrite(t *testing.T) {
	for name, c := range map[string]struct{ first, each func(*app) }{
		"one connection":           {func(*app) {}, func(*app) {}},
		"a connection per request": {func(*app) {}, func(a *app) { a.close("app.db") }},
		"Litestream's tables dropped": {
			func(a *app) { a.exec("app.db", "DROP TABLE _litestream_seq; DROP TABLE _litestream_lock") }, func(*app) {},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withDatabase(t)
			chain := h.chain("app.db")
			c.first(h.app)
			h.Run(h)
			for range 24 {
				h.request(func() {
					h.app.exec("app.db", "BEGIN; SELECT count(*) FROM t; UPDATE t SET v = randomblob(512 << 10) WHERE id = 1; COMMIT")
					c.each(h.app)
				})
			}
			h.wantRestorable()
			if size := h.size("app.db-wal"); size > 2*checkpointBytes {
				t.Errorf("the WAL has grown to %d bytes", size)
			}
			h.stop()
			if h.chain("app.db") != chain {
				t.Error("a checkpoint led to a new full copy")
			}
		})
	}
}

func TestACheckpointThatFoundNoLullIsMadeWhileTheAnswerWaits(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	h.traffic.begin(nil)
	h.app.insert("app.db", checkpointBytes)
	h.step()
	h.upkeep()
	h.app.insert("app.db", 10)
	h.traffic.end()

	h.Run(h)
	h.save()
	h.pause()
	if size := h.database("app.db").walBytes(); size >= checkpointBytes {
		t.Errorf("%d bytes of the WAL are still in use", size)
	}
	h.wantSavedRows("app.db", 5)
}

func TestAWakeWithNoWriteCallsNoStoreAndOpensNoLitestream(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	h.write("file", "text")
	h.app.insert("app.db", 1<<20)
	h.stop()
	for range 2 {
		calls := h.store.Calls()
		h.wake()
		h.request(func() { h.app.query("app.db", digest); h.app.close("app.db") })
		h.pause()
		h.rescan()
		h.step()
		if h.database("app.db").db != nil {
			t.Error("Litestream was opened")
		}
		h.stop()
		if h.store.Calls() != calls {
			t.Fatalf("the wake made %d store calls", h.store.Calls()-calls)
		}
	}
	before := h.uploaded.Load()
	h.wake()
	h.request(func() { h.app.insert("app.db", 10) })
	h.wantRestorable()
	if sent := h.uploaded.Load() - before; sent == 0 || sent > 100<<10 {
		t.Fatalf("one small row took %d bytes", sent)
	}
}

func TestCommitsBeforeLitestreamOpensAreSaved(t *testing.T) {
	for name, asleep := range map[string]func(*host){
		"as it was left":    func(*host) {},
		"with no -shm file": func(h *host) { h.remove("app.db-shm") },
		"with no segments":  func(h *host) { check(h.t, os.RemoveAll(h.chainDir(h.chain("app.db")))) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withDatabase(t)
			h.stop()
			asleep(h)
			h.wake()
			h.pause()
			for range 2 {
				h.app.insert("app.db", 10)
				h.app.query("app.db", "PRAGMA wal_checkpoint(TRUNCATE)")
				h.app.close("app.db")
			}
			h.Run(h)
			h.save()
			h.wantSavedRows("app.db", 5)
		})
	}
}

func TestAnOpenTransactionIsNotRestored(t *testing.T) {
	for _, journal := range []string{"delete", "wal"} {
		t.Run(journal, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			h.app.create("app.db", journal)
			h.app.insert("app.db", 100<<10)
			h.begin()
			// The small cache makes SQLite write pages before the commit.
			h.app.exec("app.db", "PRAGMA cache_size=1; BEGIN; DELETE FROM t; INSERT INTO t (v) VALUES (randomblob(200000)), (1), (2)")
			h.step()
			h.wantSavedRows("app.db", 1)
			h.app.exec("app.db", "COMMIT")
			h.step()
			h.wantSavedRows("app.db", 3)
		})
	}
}

func TestTheAppsOwnCheckpointSucceeds(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	h.Run(h)
	h.request(func() {
		h.app.exec("app.db", "PRAGMA busy_timeout=30000")
		h.app.insert("app.db", 10)
		if busy := h.app.query("app.db", "PRAGMA wal_checkpoint(TRUNCATE)"); busy != "0" {
			t.Error("the checkpoint was blocked")
		}
	})
	h.wantSavedRows("app.db", 4)
	h.request(func() { h.app.insert("app.db", 10) })
	h.wantSavedRows("app.db", 5)
	eventually(t, "the database is attached again", func() bool { return h.database("app.db") != nil })
	h.request(func() { h.app.insert("app.db", 10) })
	h.wantSavedRows("app.db", 6)
}

func TestAFirstCopyIsRefusedIfTheWALRestartedUnderIt(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	h.detach(h.database("app.db"))
	h.app.query("app.db", "PRAGMA wal_checkpoint(PASSIVE)")
	if !h.adopt("app.db") {
		t.Fatal("the database was not attached")
	}
	h.app.insert("app.db", 10)
	if err := h.database("app.db").checkCopy(); err == nil || !strings.Contains(err.Error(), "restarted") {
		t.Fatalf("got %v", err)
	}
	h.step()
	h.wantSavedRows("app.db", 4)
}

// The app adds a row to one database and then to the other, so the first is never behind.
func TestEveryPointIsAStateThatTwoBusyDatabasesHad(t *testing.T) {
	for _, second := range []string{"wal", "delete"} {
		t.Run(second, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			h.app.create("a.db", "wal")
			h.app.create("b.db", second)
			h.begin()
			h.Run(h)
			stop, stopped := make(chan struct{}), make(chan struct{})
			defer func() { close(stop); <-stopped }()
			go func() {
				defer close(stopped)
				for turn := 0; ; turn++ {
					select {
					case <-stop:
						return
					default:
					}
					name := [...]string{"a.db", "b.db"}[turn%2]
					if answer := h.app.try(order{Path: name, SQL: "INSERT INTO t (v) VALUES (1)"}); answer.Err != "" {
						t.Error(answer.Err)
						return
					}
				}
			}()
			for range 8 {
				position := h.Status().Position
				eventually(t, "there is a new point", func() bool { h.save(); return h.Status().Position != position })
				dir := h.restore()
				a := restoredQuery(t, dir+"/a.db", "SELECT count(*) FROM t")
				if ahead := restoredQuery(t, dir+"/b.db", "SELECT "+a+" - count(*) FROM t"); ahead != "0" && ahead != "1" {
					t.Fatalf("the first database is %s rows ahead", ahead)
				}
			}
		})
	}
}
