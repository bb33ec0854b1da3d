package main

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	_ "modernc.org/sqlite" // the "sqlite" driver
)

func inData(name string) string { return filepath.Join(os.Getenv("DATA_DIR"), name) }

func switchFile(name string) string { return filepath.Join(os.Getenv("HOME"), ".cache", name) }

func exists(name string) bool {
	_, err := os.Stat(switchFile(name))
	return err == nil
}

func waitWhile(name string) {
	for exists(name) {
		time.Sleep(2 * time.Millisecond)
	}
}

func note(event string) {
	journal, err := os.OpenFile(inData("journal"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	check(err)
	_, err = journal.WriteString(event + "\n")
	check(errors.Join(err, journal.Close()))
}

// held keeps the lock's file from being collected, which would release it.
var held *os.File

// lockOut takes a lock that lasts as long as the process.
func lockOut(name string) *os.File {
	var err error
	held, err = os.OpenFile(inData(name), os.O_RDWR|os.O_CREATE, 0o644)
	check(err)
	if err := syscall.Flock(int(held.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		note("overlap")
		check(errors.New("another copy holds " + name))
	}
	return held
}

func openDatabase() *sql.DB {
	db, err := sql.Open("sqlite", inData("app.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)")
	check(err)
	db.SetMaxOpenConns(1)
	_, err = db.Exec(`CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, value TEXT NOT NULL)`)
	check(err)
	return db
}
