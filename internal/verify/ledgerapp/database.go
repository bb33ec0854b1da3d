package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	_ "modernc.org/sqlite"
)

const mainDatabase = "ledger.db"

type app struct {
	events chan string

	mu     sync.Mutex
	open   map[string]*database
	reader *database
}

// database has one connection, so the app never competes with itself for a
// lock: any SQLITE_BUSY is another process's doing.
type database struct{ *sql.DB }

func openDatabase(name string) (*database, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	pragmas := []string{fmt.Sprintf("busy_timeout(%d)", *busy), "synchronous(normal)"}
	if *journal != "" {
		pragmas = append(pragmas, "journal_mode("+*journal+")")
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{"_pragma": pragmas}.Encode()}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.Exec(`CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, value TEXT NOT NULL)`); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", name, err), db.Close())
	}
	return &database{db}, nil
}

// use runs work on the named database, which stays open unless -reopen is set.
func (a *app) use(name string, work func(*database) error) error {
	name = cmp.Or(name, mainDatabase)
	a.mu.Lock()
	db := a.open[name]
	if db == nil {
		var err error
		db, err = openDatabase(name)
		if err != nil {
			a.mu.Unlock()
			return err
		}
	}
	if *reopen {
		defer a.mu.Unlock()
		return errors.Join(work(db), db.Close())
	}
	a.open[name] = db
	a.mu.Unlock()
	return work(db)
}

func (a *app) closeDatabase(_ http.ResponseWriter, r *http.Request) error {
	name := cmp.Or(param(r, "db"), mainDatabase)
	a.mu.Lock()
	defer a.mu.Unlock()
	db := a.open[name]
	if db == nil {
		return nil
	}
	delete(a.open, name)
	return db.Close()
}

// replaceDatabase closes the database, renames "?with=" over it, and at once
// adds the body to it as a row.
func (a *app) replaceDatabase(w http.ResponseWriter, r *http.Request) error {
	if err := a.closeDatabase(w, r); err != nil {
		return err
	}
	if err := os.Rename(param(r, "with"), cmp.Or(param(r, "db"), mainDatabase)); err != nil {
		return err
	}
	return a.addRow(w, r)
}

// closeAll keeps the lock, so that nothing is opened again before the exit.
func (a *app) closeAll() error {
	a.mu.Lock()
	var err error
	for _, db := range a.open {
		err = errors.Join(err, db.Close())
	}
	return err
}

// beginReader keeps a read transaction open on a second connection until endReader.
func (a *app) beginReader(http.ResponseWriter, *http.Request) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var err error
	a.reader, err = openDatabase(mainDatabase)
	if err != nil {
		return err
	}
	_, err = a.reader.Exec(`BEGIN; SELECT count(*) FROM rows`)
	return err
}

func (a *app) endReader(http.ResponseWriter, *http.Request) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.reader == nil {
		return errors.New("no reader was begun")
	}
	return a.reader.Close()
}
