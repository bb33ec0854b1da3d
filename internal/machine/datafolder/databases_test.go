package datafolder

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

const (
	pageSize = 4096
	// The table's root is page 2 and the index's is page 3.
	notes = `CREATE TABLE notes (text TEXT COLLATE NOCASE); CREATE INDEX by_text ON notes (text);
		INSERT INTO notes VALUES ('first'), ('second');`
	// foreign renames built-in parts to ones that only an app would have.
	foreign = `
		CREATE TABLE keyed (k TEXT COLLATE NOCASE PRIMARY KEY) WITHOUT ROWID; INSERT INTO keyed VALUES ('k');
		CREATE TABLE "it's" (a CHECK (lower(a) = a), b AS (lower(a))); CREATE INDEX lowered ON "it's" (lower(a)); INSERT INTO "it's" VALUES ('a');
		CREATE VIRTUAL TABLE words USING fts5(text, tokenize = porter); INSERT INTO words VALUES ('word');
		CREATE VIRTUAL TABLE boxes USING rtree(id, x, y);
		CREATE TABLE plain (v); CREATE INDEX by_v ON plain (v); INSERT INTO plain VALUES ('needle');
		PRAGMA writable_schema = ON;
		UPDATE sqlite_schema SET sql = replace(replace(replace(replace(sql, 'NOCASE', 'own'), 'lower(', 'own('), 'porter', 'own'), 'rtree', 'own');`
)

func open(t *testing.T, name, script string) *sql.DB {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	db, err := sql.Open("sqlite", name)
	must(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { must(t, db.Close()) })
	_, err = db.Exec("PRAGMA synchronous = OFF;" + script)
	must(t, err)
	return db
}

func database(t *testing.T, script string) []byte {
	name := filepath.Join(t.TempDir(), "db")
	must(t, open(t, name, script).Close())
	content, err := os.ReadFile(name)
	must(t, err)
	return content
}

func wantSound(t *testing.T, dir string, want int) {
	t.Helper()
	if count, err := CheckDatabases(t.Context(), dir, filepath.Clean); count != want || err != nil {
		t.Errorf("found %d databases, %v; want %d sound ones", count, err, want)
	}
}

func TestDatabasesAreFoundByHeaderWhateverTheirPathOrMode(t *testing.T) {
	enter(t)
	const dir = "odd ?mode=ro#%41"
	sound := string(database(t, notes))
	for _, name := range []string{"a?b=c#d%20 é\xff", strings.Repeat("deep/", 150) + "db", "shut/db"} {
		must(t, write(dir+"/"+name, sound))
	}
	must(t, write(dir+"/text.db", "SQLite"), write(dir+"/empty.db", ""), os.Symlink("shut/db", dir+"/link"),
		os.Chmod(dir+"/shut/db", 0), os.Chmod(dir+"/shut", 0))
	wantSound(t, dir, 3)
	if left, _ := os.ReadDir(dir); len(left) != 6 {
		t.Errorf("the folder now has %v", left)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := CheckDatabases(ctx, dir, filepath.Clean); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled check gave %v", err)
	}
}

func TestAnAppsOwnCollationsFunctionsAndModulesAreNotDamage(t *testing.T) {
	enter(t)
	must(t, write("in/db", string(database(t, notes+foreign))))
	wantSound(t, "in", 1)
}

func TestDamageIsNamedEvenBesideAnAppsOwnExtensions(t *testing.T) {
	enter(t)
	plain, own := database(t, notes), database(t, notes+foreign)
	spoil := func(content []byte, at int) []byte {
		content = bytes.Clone(content)
		content[at] ^= 0x55
		return content
	}
	cases := map[string][]byte{
		"cut": plain[:pageSize+100], "header only": plain[:20], "bad page": spoil(plain, pageSize), "bad format": spoil(plain, 47),
		"row unlike its index":     spoil(plain, bytes.Index(plain, []byte("second"))),
		"page of a foreign index":  spoil(own, 2*pageSize),
		"row beside foreign parts": spoil(own, bytes.Index(own, []byte("needle"))),
	}
	for name, content := range cases {
		must(t, write("in/"+name, string(content)))
	}
	count, err := CheckDatabases(t.Context(), "in", filepath.Clean)
	for name := range cases {
		wantFault(t, err, fault.DataDamaged, `"`+name+`" fails`)
	}
	if count != len(cases) {
		t.Errorf("found %d databases", count)
	}
}

func TestADatabaseIsCheckedTogetherWithItsLog(t *testing.T) {
	enter(t)
	open(t, "live/db", notes+"PRAGMA journal_mode = WAL; INSERT INTO notes VALUES ('third');")
	must(t, Unpack(bytes.NewReader(packed(t, "live/db")), "copy", Limits{}))
	content, err := os.ReadFile("copy/db")
	must(t, err)
	// The log has a newer copy of the page that is lost here.
	clear(content[pageSize : 2*pageSize])
	must(t, write("copy/db", string(content)), write("bare/db", string(content)))
	wantSound(t, "copy", 1)
	_, err = CheckDatabases(t.Context(), "bare", filepath.Clean)
	wantFault(t, err, fault.DataDamaged, "db")
}

func TestAJournalThatNamesAFileElsewhereLeavesThatFileAlone(t *testing.T) {
	enter(t)
	open(t, "live/db", notes+"BEGIN; INSERT INTO notes VALUES ('third');")
	must(t, Unpack(bytes.NewReader(packed(t, "live/db")), "copy", Limits{}))
	elsewhere, err := filepath.Abs("live/db-mj01")
	must(t, err, write(elsewhere, "none\x00"))
	journal, err := os.ReadFile("copy/db-journal")
	must(t, err)
	var sum uint32
	for _, b := range []byte(elsewhere) {
		sum += uint32(b)
	}
	journal = append(binary.BigEndian.AppendUint32(journal, 1<<30/pageSize+1), elsewhere...)
	journal = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(journal, uint32(len(elsewhere))), sum)
	must(t, write("copy/db-journal", string(journal)+journalMagic))
	wantSound(t, "copy", 1)
	_, err = os.Stat(elsewhere)
	must(t, err)
}
