//go:build bench

package main

import (
	"database/sql"
	"log"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const writerPause = 10 * time.Millisecond

var downloadChunk = sync.OnceValue(func() []byte { return randomBytes(256 << 10) })

// download sends as many bytes as the request asks for, from memory.
func download(w http.ResponseWriter, r *http.Request) {
	size, err := strconv.Atoi(r.FormValue("bytes"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(size))
	chunk := downloadChunk()
	for left := size; left > 0 && err == nil; left -= len(chunk) {
		_, err = w.Write(chunk[:min(left, len(chunk))])
	}
}

// handleWriter adds the routes of a writer that no request waits for. Its stop answers with the rows that it wrote.
func handleWriter(db *sql.DB) {
	stop := make(chan chan int64)
	handle("POST /writer/start", func(*http.Request) (int64, error) {
		// The answer waits for this row's round, so the writer is under way before the next request.
		_, err := db.Exec(routes["POST /rows"])
		go writeUntil(db, stop)
		return 0, err
	})
	handle("POST /writer/stop", func(*http.Request) (int64, error) {
		written := make(chan int64)
		stop <- written
		return <-written, nil
	})
}

func writeUntil(db *sql.DB, stop <-chan chan int64) {
	for rows := int64(0); ; rows++ {
		select {
		case written := <-stop:
			written <- rows
			return
		case <-time.After(writerPause):
		}
		_, err := db.Exec(routes["POST /rows"])
		if err != nil {
			log.Fatal(err)
		}
	}
}
