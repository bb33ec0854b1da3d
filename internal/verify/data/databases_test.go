package data

import (
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"torpor/internal/verify/rig"
)

// sqliteFile is the bytes of a database in the ledger's schema, made away from any node.
func sqliteFile(t *testing.T, journal string, rows ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "made.db")
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode("+journal+")&_pragma=synchronous(off)")
	rig.Must(t, err)
	_, err = db.Exec(`CREATE TABLE rows (id INTEGER PRIMARY KEY, value TEXT NOT NULL)`)
	rig.Must(t, err)
	for _, row := range rows {
		_, err = db.Exec(`INSERT INTO rows (value) VALUES (?)`, row)
		rig.Must(t, err)
	}
	rig.Must(t, db.Close())
	content, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(content)
}

// rowsIn reads an export's main database with plain SQLite, away from any node.
func rowsIn(t *testing.T, export map[string]member) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), mainDB)
	writeFile(t, path, export[mainDB].content)
	if wal, ok := export[mainDB+"-wal"]; ok {
		writeFile(t, path+"-wal", wal.content)
	}
	db, err := sql.Open("sqlite", path)
	rig.Must(t, err)
	var rows string
	rig.Must(t, db.QueryRow(`SELECT coalesce(group_concat(value, ' ' ORDER BY id), '') FROM rows`).Scan(&rows))
	rig.Must(t, db.Close())
	return strings.Fields(rows)
}

// inEachMode runs test for each way that an app opens its databases.
func inEachMode(t *testing.T, test func(t *testing.T, s site)) {
	t.Parallel()
	for name, args := range map[string][]string{
		"WAL":                            {"-journal=wal"},
		"WAL, opened for each request":   {"-journal=wal", "-reopen"},
		"rollback":                       {"-journal="},
		"rollback, set at every request": {"-journal=delete", "-reopen"},
	} {
		t.Run(name, func(t *testing.T) { test(t, deploy(t, start(t), ledger(t, args...))) })
	}
}

func TestDatabasesThatAppearLaterAreSavedWhateverTheirNames(t *testing.T) {
	names := []string{
		"what?mode=ro#100%.db", "not-utf8-\xff.db",
		"later.db", "a/b/c/d/e/deep.sqlite3", "no-extension", ".hidden", "photo.jpg", "with space & 'quotes'.db",
		"naïve-日本語.db", "line\nbreak.db", "lonely-wal", strings.Repeat("n", 240),
	}
	inEachMode(t, func(t *testing.T, s site) {
		var want []string
		// The databases are new in the first life, and restored in the second.
		for _, life := range []string{"first", "second"} {
			for _, name := range names {
				s.add(name, life+"1", life+"2")
			}
			for _, name := range names {
				s.add(name, life+"3")
			}
			want = append(want, life+"1", life+"2", life+"3")
			rig.Equal(t, "problems", strings.Join(s.n.Host(ada).Replication.Problems, "\n"), "")
			s.loseDisk()
			for _, name := range names {
				s.hasRows(name, want...)
			}
		}
	})
}

func TestASmallRollbackDatabaseKeepsItsModeAndSchema(t *testing.T) {
	s := deploy(t, start(t), ledger(t, "-journal="))
	s.add(mainDB, "one")
	s.evict()
	s.add(mainDB, "two")
	rig.Equal(t, "the journal mode", s.sql(mainDB, "PRAGMA journal_mode"), "delete")
	rig.Equal(t, "the tables", s.sql(mainDB, "SELECT name FROM sqlite_schema"), "rows")
}

func (s site) removeDatabase(db string) {
	s.t.Helper()
	s.close(db)
	for _, suffix := range []string{"-wal", "-shm", ""} {
		s.fs("remove", db+suffix, "")
	}
}

func TestADatabaseThatIsDeletedReplacedOrMovedWhileTheAppRunsStaysSo(t *testing.T) {
	inEachMode(t, func(t *testing.T, s site) {
		dbs := []string{"deleted.db", "remade.db", "replaced.db", "now-text.db", "old/moved.db", "swapped/live.db"}
		for _, db := range dbs {
			s.add(db, "old1", "old2")
		}
		for _, db := range dbs {
			s.add(db, "old3")
		}
		s.removeDatabase("deleted.db")
		s.removeDatabase("remade.db")
		s.add("remade.db", "new")
		s.removeDatabase("replaced.db")
		s.post(route("/file", "path", "replaced.db", "via", "incoming"), sqliteFile(t, "wal", "backup"))
		s.add("replaced.db", "new")
		s.removeDatabase("now-text.db")
		s.upload("now-text.db", "plain text")
		s.close("old/moved.db")
		s.fs("rename", "old", "new")
		s.add("new/moved.db", "new")
		s.upload("unpacked/live.db", sqliteFile(t, "wal", "backup"))
		s.close("swapped/live.db")
		s.fs("rename", "swapped", "retired")
		s.fs("rename", "unpacked", "swapped")
		s.add("swapped/live.db", "new")
		rig.Equal(t, "starts of the app", s.starts(), 1)

		s.loseDisk()
		s.lacksFile("deleted.db")
		s.lacksFile("old/moved.db")
		s.hasFile("now-text.db", "plain text")
		s.hasRows("remade.db", "new")
		s.hasRows("replaced.db", "backup", "new")
		s.hasRows("new/moved.db", "old1", "old2", "old3", "new")
		s.hasRows("retired/live.db", "old1", "old2", "old3")
		s.hasRows("swapped/live.db", "backup", "new")
	})
}

// Alone, SQLite folds the WAL into the file and removes it at the last close,
// so an app may rightly treat a closed database as a single file.
func TestAClosedDatabaseCanBeHandledAsOneFile(t *testing.T) {
	t.Parallel()
	for name, handle := range map[string]func(s site) (db string, want []string){
		"another is renamed over it": func(s site) (string, []string) {
			s.post(route("/file", "path", "second.db", "via", "incoming"), sqliteFile(s.t, "wal", "backup"))
			return "second.db", []string{"backup"}
		},
		"it is overwritten": func(s site) (string, []string) {
			s.upload("second.db", sqliteFile(s.t, "wal", "backup"))
			return "second.db", []string{"backup"}
		},
		"it is removed and made again": func(s site) (string, []string) {
			s.fs("remove", "second.db", "")
			return "second.db", nil
		},
		"it is renamed": func(s site) (string, []string) {
			s.fs("rename", "second.db", "third.db")
			return "third.db", []string{"old1", "old2", "old3"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, start(t), ledger(t))
			s.add("second.db", "old1")
			s.add("second.db", "old2", "old3")
			s.close("second.db")
			db, want := handle(s)
			s.add(db, "new")
			s.hasRows(db, append(want, "new")...)
			s.loseDisk()
			s.hasRows(db, append(want, "new")...)
		})
	}
}

func TestADatabaseReplacedAndReopenedAtOnceIsNeverMixedWithTheOldOne(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.add(mainDB, "old1", "old2")
	// It has more pages than the old one, so that a mix of the two is not even sound.
	backup := slices.Repeat([]string{strings.Repeat("b", 900)}, 40)
	s.upload("incoming", sqliteFile(t, "wal", backup...))
	s.post(route("/replace", "with", "incoming"), "first")
	want := slices.Concat(backup, []string{"first", "second"})
	s.add(mainDB, "second")
	s.hasRows(mainDB, want...)
	s.loseDisk()
	s.hasRows(mainDB, want...)
}

func TestAnUploadedSQLiteFileComesBackByteForByte(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	whole := sqliteFile(t, "wal", "one", "two")
	uploads := map[string]string{
		"uploads/wal.db":      whole,
		"uploads/rollback.db": sqliteFile(t, "delete", "one", "two"),
		"uploads/large.db":    sqliteFile(t, "delete", strings.Repeat("x", 17*mib)),
		"uploads/cut.db":      whole[:len(whole)/2+7],
		"uploads/pretend.db":  "SQLite format 3\x00" + noise("pretend", 9000),
	}
	for path, content := range uploads {
		s.upload(path, content)
	}
	want := s.tree()
	rig.Equal(t, "entries beside the uploads and their folder", len(want), len(uploads)+1)
	for _, disturb := range []func(){func() {}, s.sleep, s.loseDisk} {
		disturb()
		for path, content := range uploads {
			s.hasFile(path, content)
		}
		s.hasTree(want)
	}
}
