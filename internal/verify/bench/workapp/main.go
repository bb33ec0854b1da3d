//go:build bench

// Command workapp is a web app on one SQLite database in WAL mode, with a route
// for each kind of work that the replication benchmarks need.
package main

import (
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"os"

	_ "modernc.org/sqlite" // the "sqlite" driver
)

const pragmas = "?_pragma=busy_timeout(1000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)"

// routes maps each route to its statement. The answer is the first value that it returns.
var routes = map[string]string{
	"GET /rows":  `SELECT count(*) FROM items`,
	"POST /rows": `INSERT INTO items (body) VALUES (randomblob(100)) RETURNING id`,
}

func main() {
	db, err := sql.Open("sqlite", inData("app.db")+pragmas)
	if err == nil {
		db.SetMaxOpenConns(1) // writers queue here, not in SQLite's sleeping busy handler
		_, err = db.Exec(`CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, body BLOB)`)
	}
	if err != nil {
		log.Fatal(err)
	}
	for route, statement := range routes {
		handle(route, func(*http.Request) (value int64, err error) {
			err = db.QueryRow(statement).Scan(&value)
			return value, err
		})
	}
	handle("GET /ping", func(*http.Request) (int64, error) { return 0, nil })
	// With no idle connection allowed, each statement opens the database and closes it.
	for connections, idle := range map[string]int{"kept": 1, "per-request": 0} {
		handle("POST /connections/"+connections, func(*http.Request) (int64, error) {
			db.SetMaxIdleConns(idle)
			return 0, nil
		})
	}
	handleFiles()
	handleWriter(db)
	http.HandleFunc("GET /download", download)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}

func handle(route string, work func(*http.Request) (answer int64, err error)) {
	http.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		answer, err := work(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = fmt.Fprint(w, answer)
	})
}
