package replica

import (
	"os"
	"testing"
)

// withLargeDatabase returns a host whose app.db is saved and closed, and too large to be read unnoticed.
func withLargeDatabase(t *testing.T) *host {
	t.Helper()
	h := newHost(t)
	h.app.create("app.db", "wal")
	h.app.exec("app.db", "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < 500) INSERT INTO t SELECT i, randomblob(3000) FROM n")
	h.app.close("app.db")
	h.begin()
	return h
}

// wantCheap saves a change, which must take a shortcut.
func (h *host) wantCheap(change func()) {
	h.t.Helper()
	read, sent, fallbacks := h.read.Load(), h.sent.Load(), h.fallbacks.Load()
	change()
	h.step()
	read, sent, fallbacks = h.read.Load()-read, h.sent.Load()-sent, h.fallbacks.Load()-fallbacks
	if read == 0 || read > 100<<10 || sent > 32<<10 || fallbacks > 0 {
		h.t.Fatalf("the change read %d bytes, sent %d, and fell back %d times", read, sent, fallbacks)
	}
}

func TestAOneRowWriteReadsKilobytes(t *testing.T) {
	for name, perRequest := range map[string]bool{"a kept connection": false, "a connection for each request": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withLargeDatabase(t)
			for range 3 {
				// The WAL is checkpointed and restarted several times in each wake.
				for range 25 {
					h.wantCheap(func() {
						h.app.exec("app.db", "PRAGMA wal_autocheckpoint=10")
						h.app.insert("app.db", 500)
						if perRequest {
							h.watcher.Drain() // however busy the machine, the watcher opens the WAL in time
							h.app.close("app.db")
						}
					})
				}
				h.wantRestorable()
				h.stop()
				h.wake()
				h.pause()
				h.attach(h)
			}
		})
	}
}

func TestAnAppendReadsKilobytes(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.begin()
	h.app.do(order{Op: "append", Path: "log", Size: 2 << 20})
	h.step()
	for seed := range byte(20) {
		h.wantCheap(func() { h.app.do(order{Op: "append", Path: "log", Size: 700, Seed: seed}) })
	}
	h.wantRestorable()
}

func TestARequestThatOnlyReadsCallsNoStore(t *testing.T) {
	t.Parallel()
	h := withLargeDatabase(t)
	h.write("file", "text")
	h.app.create("old.db", "delete")
	h.stop()
	calls := h.store.Calls()
	h.wake()
	for turn := range 12 {
		for _, name := range []string{"app.db", "old.db"} {
			h.app.exec(name, "SELECT count(*) FROM t")
			if turn < 6 {
				h.app.close(name)
			}
		}
		_, err := os.ReadFile(h.path("file"))
		check(t, err)
		h.save()
	}
	if more := h.store.Calls() - calls; more != 0 {
		t.Fatalf("reading made %d calls to the store", more)
	}
}

func TestAWALThatWasSavedAsAFileIsFoldedInByTheNextReader(t *testing.T) {
	t.Parallel()
	// Under root, SQLite sets the owner of each WAL that it opens, so even a reader changes the WAL.
	if ranAsNobody(t) {
		return
	}
	h := newHost(t)
	h.begin()
	h.app.create("app.db", "wal")
	h.app.insert("app.db", 10)
	h.stop()
	wakeAndRead := func() {
		h.wake()
		h.app.exec("app.db", "SELECT count(*) FROM t")
		h.save()
		h.stop()
	}
	wakeAndRead()
	h.wantSavedRows("app.db", 1)
	calls := h.store.Calls()
	wakeAndRead()
	if more := h.store.Calls() - calls; more != 0 {
		t.Fatalf("a wake that only read made %d calls to the store", more)
	}
	h.wantRestorable()
}

// Each of these changes looks like one that a shortcut covers, and is not.
func TestAShortcutIsNotTakenWithoutItsProof(t *testing.T) {
	for name, change := range map[string]func(h *host){
		"frames that were overwritten unseen": func(h *host) {
			h.app.exec("app.db", "UPDATE t SET v = randomblob(3000) WHERE id = 200; PRAGMA wal_checkpoint(TRUNCATE)")
			h.app.insert("app.db", 10)
		},
		"a write to the main file by no connection": func(h *host) {
			h.app.do(order{Op: "patch", Path: "app.db", Offset: 200*4096 + 3000, Size: 10})
		},
		"such a write after connections have come and gone": func(h *host) {
			for range 2 {
				h.app.exec("app.db#2", "SELECT count(*) FROM t")
				h.app.close("app.db#2")
			}
			check(h.t, changeFile(order{Op: "patch", Path: h.path("app.db"), Offset: 200*4096 + 3000, Size: 10}))
			h.app.exec("app.db#2", "SELECT count(*) FROM t")
		},
		"a checkpoint of a WAL that was saved as a file": func(h *host) {
			h.app.close("app.db")
			h.step()
			h.app.exec("app.db", "UPDATE t SET v = randomblob(3000) WHERE id = 200")
			h.restartApp()
			h.step()
			h.app.exec("app.db", "PRAGMA wal_checkpoint")
			h.restartApp()
			h.step()
			// The WAL would hide a main file that is out of date.
			saved, err := os.ReadFile(h.restore() + "/data/app.db")
			check(h.t, err)
			live, err := os.ReadFile(h.path("app.db"))
			check(h.t, err)
			if string(saved) != string(live) {
				h.t.Fatal(notRestored)
			}
		},
		"a log that was cut and filled again": func(h *host) {
			// Only the middle differs: both ends of the old content come back.
			h.app.do(order{Op: "truncate", Path: "log", Size: 300 << 10})
			h.app.do(order{Op: "append", Path: "log", Size: 300 << 10, Seed: 9})
			h.app.do(order{Op: "append", Path: "log", Size: 301 << 10, Seed: 2})
		},
		"a second write to a mapped page": func(h *host) {
			for seed := range byte(3) {
				h.step()
				h.app.do(order{Op: "map", Path: "mapped", Size: 10, Seed: seed})
			}
		},
		"a write through a hard link that is then removed": func(h *host) {
			h.write("first", "text")
			h.app.do(order{Op: "link", Path: "first", Text: "second"})
			h.step()
			h.forgetClosed()
			h.write("second", "other text")
			h.remove("second")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withLargeDatabase(t)
			h.app.insert("app.db", 10)
			for seed := range byte(3) {
				h.app.do(order{Op: "append", Path: "log", Size: 300 << 10, Seed: seed})
			}
			h.step()
			change(h)
			h.step()
			h.wantRestorable()
		})
	}
}
