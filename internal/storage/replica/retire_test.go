package replica

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// other makes a closed database with one row, outside the folder.
func (h *host) other() string {
	path := filepath.Join(h.t.TempDir(), "other.db")
	h.app.create(path, "wal")
	h.app.insert(path, 20_000)
	h.app.close(path)
	return path
}

func (h *host) renameOver() { check(h.t, os.Rename(h.other(), h.path("app.db"))) }

func (h *host) overwrite() {
	data, err := os.ReadFile(h.other())
	check(h.t, err)
	h.write("app.db", string(data))
}

func (h *host) removeSidecars() { h.remove("app.db-wal", "app.db-shm") }

func TestAClosedDatabaseMayBeMovedReplacedOrRemoved(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*host)
		rows   map[string]int
	}{
		"renamed over":                 {(*host).renameOver, map[string]int{"app.db": 1}},
		"renamed over without its WAL": {func(h *host) { h.removeSidecars(); h.renameOver() }, map[string]int{"app.db": 1}},
		"overwritten":                  {(*host).overwrite, map[string]int{"app.db": 1}},
		"overwritten without its WAL":  {func(h *host) { h.removeSidecars(); h.overwrite() }, map[string]int{"app.db": 1}},
		"removed alone":                {func(h *host) { h.remove("app.db") }, nil},
		"removed with its WAL":         {func(h *host) { h.remove("app.db"); h.removeSidecars() }, nil},
		"renamed alone":                {func(h *host) { h.rename("app.db", "b.db") }, map[string]int{"b.db": 3}},
		"renamed with its WAL": {func(h *host) {
			for _, suffix := range []string{"", walSuffix, shmSuffix} {
				h.rename("app.db"+suffix, "b.db"+suffix)
			}
		}, map[string]int{"b.db": 3}},
		"kept as a backup": {func(h *host) {
			h.removeSidecars()
			h.rename("app.db", "b.db")
			h.renameOver()
		}, map[string]int{"b.db": 3, "app.db": 1}},
		"linked and then removed": {func(h *host) {
			check(h.t, os.Link(h.path("app.db"), h.path("b.db")))
			h.step()
			h.remove("app.db")
		}, map[string]int{"b.db": 3}},
		"only its WAL removed":  {(*host).removeSidecars, map[string]int{"app.db": 3}},
		"only its -shm removed": {func(h *host) { h.remove("app.db-shm") }, map[string]int{"app.db": 3}},
		"renamed and touched": {func(h *host) {
			h.rename("app.db", "b.db")
			later := time.Now().Add(time.Hour)
			check(h.t, os.Chtimes(h.path("b.db"), later, later))
		}, map[string]int{"b.db": 3}},
		"touched": {func(h *host) {
			later := time.Now().Add(time.Hour)
			check(h.t, os.Chtimes(h.path("app.db"), later, later))
		}, map[string]int{"app.db": 3}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withDatabase(t)
			h.app.close("app.db")
			c.change(h)
			h.step()
			for name, rows := range c.rows {
				h.wantSavedRows(name, rows)
				h.app.insert(name, 10)
			}
			h.step()
			h.wantRestorable()
		})
	}
}

func TestAnOpenDatabaseMayBeTouched(t *testing.T) {
	t.Parallel()
	h := withDatabase(t)
	later := time.Now().Add(time.Hour)
	check(t, os.Chtimes(h.path("app.db"), later, later))
	h.app.insert("app.db", 10)
	h.step()
	h.rescan()
	h.step()
	h.wantSavedRows("app.db", 4)
	if h.database("app.db") == nil {
		t.Fatal("the database was detached")
	}
}

func TestAnOpenDatabaseMayMoveWithItsFolder(t *testing.T) {
	for name, link := range map[string]bool{"leaving nothing": false, "leaving a symlink": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			check(t, os.Mkdir(h.path("a"), 0o755))
			h.app.create("a/app.db", "wal")
			h.begin()
			h.app.insert("a/app.db", 10)
			h.rename("a", "b")
			if link {
				check(t, os.Symlink("b", h.path("a")))
			}
			for rows := 2; rows <= 3; rows++ {
				h.app.insert("a/app.db", 10)
				h.step()
				h.wantSavedRows("b/app.db", rows)
			}
		})
	}
}

// The app would have met no WAL, had Litestream not kept one.
func TestADatabaseOpenedWithTheWrongWALIsNeverSaved(t *testing.T) {
	write := order{Path: "app.db", SQL: "INSERT INTO t (v) VALUES ('x')"}
	for name, misuse := range map[string]func(*host){
		"renamed over and kept open": func(h *host) { h.renameOver(); h.app.try(write) },
		"renamed over, read and closed": func(h *host) {
			h.renameOver()
			h.app.try(order{Path: "app.db", SQL: digest, Query: true})
			h.app.close("app.db")
		},
		"overwritten, written and closed": func(h *host) { h.overwrite(); h.app.try(write); h.app.close("app.db") },
		"renamed and kept open":           func(h *host) { h.rename("app.db", "b.db"); h.app.insert("b.db", 10) },
		"renamed, written and closed":     func(h *host) { h.rename("app.db", "b.db"); h.app.insert("b.db", 10); h.app.close("b.db") },
		"WAL removed and then opened":     func(h *host) { h.removeSidecars(); h.app.do(write) },
		"given a new modification time": func(h *host) {
			check(h.t, os.Chtimes(h.path("app.db"), time.Time{}, time.Now().Add(time.Hour)))
		},
		"WAL removed while open": func(h *host) { h.app.do(write); h.removeSidecars(); h.app.do(write) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withDatabase(t)
			h.app.close("app.db")
			misuse(h)
			h.Run(h)
			if err := h.Save(t.Context()); err == nil {
				t.Fatal("the change was acknowledged")
			}
			h.app.kill()
			for range 2 {
				if err := h.Close(t.Context()); !errors.Is(err, ErrFolderUnusable) {
					t.Fatalf("Close gave %v, and so the folder would be used again", err)
				}
			}
			h.wantSavedRows("app.db", 3)
			if got := h.newest().Meta.Untouched; !slices.Equal(got, []string{"app.db"}) {
				t.Fatalf("untouched files: %q", got)
			}
		})
	}
}
