// Command boltapp is an ordinary bbolt web app for tests of replication. Its one
// file, in DATA_DIR, stays open, locked and mapped for as long as the app runs.
//
// POST /rows takes "append VALUE", "last" or "all". It answers a line for each
// row: "number|value|process", where the process is the one that wrote the row.
package main

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/bbolt"
)

var bucket = []byte("rows")

type ledger struct {
	db *bbolt.DB
	// life differs for every start, even if a pid is used again.
	life string
}

func main() {
	log.SetFlags(0)
	db, err := bbolt.Open(filepath.Join(os.Getenv("DATA_DIR"), "ledger.bolt"), 0o600, nil)
	if err != nil {
		log.Fatal(err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists(bucket)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /rows", ledger{db: db, life: rand.Text()[:12]})
	server := &http.Server{Addr: "127.0.0.1:" + os.Getenv("PORT"), Handler: mux, ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

func (l ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	statement, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	rows, err := l.run(string(statement))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(w, rows) // the client may have left
}

// run returns only once the statement's transaction has ended.
func (l ledger) run(statement string) (string, error) {
	var rows strings.Builder
	var err error
	verb, value, _ := strings.Cut(statement, " ")
	switch verb {
	case "append":
		err = l.db.Update(func(tx *bbolt.Tx) error {
			number, err := tx.Bucket(bucket).NextSequence()
			if err != nil {
				return err
			}
			row := fmt.Appendf(nil, "%d|%s|%s\n", number, value, l.life)
			rows.Write(row)
			return tx.Bucket(bucket).Put(binary.BigEndian.AppendUint64(nil, number), row)
		})
	case "last":
		err = l.db.View(func(tx *bbolt.Tx) error {
			_, row := tx.Bucket(bucket).Cursor().Last()
			rows.Write(row)
			return nil
		})
	case "all":
		err = l.db.View(func(tx *bbolt.Tx) error {
			return tx.Bucket(bucket).ForEach(func(_, row []byte) error {
				rows.Write(row)
				return nil
			})
		})
	default:
		err = fmt.Errorf("%q is not append, last or all", verb)
	}
	return rows.String(), err
}
