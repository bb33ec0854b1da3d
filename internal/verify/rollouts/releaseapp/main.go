// Command releaseapp is a SQLite web app whose releases go wrong on request.
// With -sql it is a migration instead.
package main

import (
	"database/sql"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"
)

var (
	version   = flag.String("version", "", "a label to answer / with")
	migration = flag.String("sql", "", "run this and end")
	exit      = flag.Int("exit", 0, "if set, exit with this status instead of serving, or after the migration")
	hang      = flag.Bool("hang", false, "never listen")
	faulty    = flag.Bool("faulty", false, "answer / with 500")
	journal   = flag.Bool("journal", false, "note each start in the file journal")
	needs     = flag.String("needs", "", "a variable without which to exit")
	write     = flag.String("write", "", "in a migration, replace the file unit in HOME with this")
	slowStop  = flag.Bool("slow-stop", false, "outlive SIGTERM while the switch hold-stop is on")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	db, err := sql.Open("sqlite", filepath.Join(os.Getenv("DATA_DIR"), "app.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)")
	check(err)
	db.SetMaxOpenConns(1)
	_, err = db.Exec("CREATE TABLE IF NOT EXISTS rows (value TEXT); " + *migration)
	check(err)
	for *hang || *migration != "" && switchedOn("hold-migrate") {
		time.Sleep(10 * time.Millisecond)
	}
	if *exit != 0 || os.Getenv("BREAK") != "" || *version != "1" && switchedOn("fail-new") {
		log.Fatalf("release %s gives up", *version)
	}
	if *needs != "" && os.Getenv(*needs) == "" {
		log.Fatalf("%s is not set", *needs)
	}
	if *write != "" {
		check(os.WriteFile(filepath.Join(os.Getenv("HOME"), "unit"), []byte(*write), 0o644))
	}
	if *migration != "" {
		check(db.Close())
		return
	}
	if *journal {
		note(*version)
	}
	if *slowStop {
		stopSlowly()
	}
	server := &http.Server{Addr: "127.0.0.1:" + os.Getenv("PORT"), Handler: ailing(routes(db)), ReadHeaderTimeout: time.Minute}
	check(server.ListenAndServe())
}

// switchedOn reports whether a test has put a file in HOME.
func switchedOn(name string) bool {
	_, err := os.Stat(filepath.Join(os.Getenv("HOME"), ".cache", name))
	return err == nil
}

func routes(db *sql.DB) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ping", func(http.ResponseWriter, *http.Request) {
		if *version != "1" && switchedOn("exit-at-ping") {
			log.Fatalf("release %s has had enough", *version)
		}
	})
	mux.HandleFunc("GET /broken", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		if *faulty {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = fmt.Fprint(w, *version+os.Getenv("SUFFIX"))
	})
	mux.HandleFunc("POST /rows", func(w http.ResponseWriter, r *http.Request) {
		value, err := io.ReadAll(r.Body)
		if err == nil {
			_, err = db.Exec("INSERT INTO rows (value) VALUES (?)", string(value))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	for path, query := range map[string]string{
		"/rows":   "SELECT value FROM rows ORDER BY rowid",
		"/tables": "SELECT name FROM sqlite_schema WHERE name NOT GLOB '_litestream*' ORDER BY name",
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			var text string
			if err := db.QueryRow("SELECT coalesce(group_concat(v, ' '), '') FROM (SELECT NULL AS v WHERE 0 UNION ALL SELECT * FROM (" + query + "))").Scan(&text); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
			_, _ = fmt.Fprint(w, text)
		})
	}
	return mux
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
