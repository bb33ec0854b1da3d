//go:build bench

// Command tinyapp is the least that a Go web app on SQLite does: open the
// database, listen, and answer with a row.
package main

import (
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the "sqlite" driver
)

func main() {
	db, err := sql.Open("sqlite", filepath.Join(os.Getenv("DATA_DIR"), "app.db")+"?_pragma=journal_mode(wal)")
	if err == nil {
		_, err = db.Exec(`CREATE TABLE IF NOT EXISTS greeting AS SELECT 'hello' AS text`)
	}
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var text string
		if err := db.QueryRow(`SELECT text FROM greeting`).Scan(&text); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = fmt.Fprint(w, text)
	})))
}
