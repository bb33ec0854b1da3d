package main

import (
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

// ailing adds what the watchdog and the queue are tested with. Its switches name one process, so that a restart cures them.
func ailing(mux *http.ServeMux) http.Handler {
	var probes atomic.Int64
	mux.HandleFunc("GET /probes", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, probes.Load()) })
	mux.HandleFunc("GET /stream", func(w http.ResponseWriter, r *http.Request) {
		if http.NewResponseController(w).Flush() == nil {
			<-r.Context().Done()
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		awaitOff(fmt.Sprint("hang-", os.Getpid()))
		if r.URL.Path == "/ping" {
			probes.Add(1)
			if switchedOn(fmt.Sprint("sick-", os.Getpid())) {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}
		mux.ServeHTTP(w, r)
	})
}

func awaitOff(name string) {
	for switchedOn(name) {
		time.Sleep(10 * time.Millisecond)
	}
}

func stopSlowly() {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGTERM)
	go func() {
		<-asked
		if switchedOn("hold-stop") {
			note("hanging")
			awaitOff("hold-stop")
		}
		os.Exit(0)
	}()
}

func note(event string) {
	file, err := os.OpenFile(filepath.Join(os.Getenv("DATA_DIR"), "journal"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	check(err)
	_, err = fmt.Fprintln(file, event)
	check(err)
	check(file.Close())
}
