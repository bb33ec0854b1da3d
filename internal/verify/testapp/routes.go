package main

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
)

type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EROFS) {
		http.Error(w, err.Error(), http.StatusForbidden)
	} else if errors.Is(err, os.ErrNotExist) {
		http.Error(w, err.Error(), http.StatusNotFound)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

type app struct {
	db     *sql.DB
	life   string
	probes atomic.Int64
	busy   atomic.Pointer[os.File]
	events chan string
}

func routes(db *sql.DB) http.Handler {
	a := &app{db: db, life: rand.Text(), events: make(chan string, 16)}
	mux := http.NewServeMux()
	for pattern, h := range map[string]handler{
		"GET /{$}": a.info, "GET /healthz": a.health, "GET /ping": ping, "GET /headers": headers,
		"GET /rows": a.listRows, "POST /rows": a.addRow, "POST /tick": a.tick,
		"GET /moved":  nameOwnPort,
		"POST /print": printBody,
		"GET /file":   readFile, "POST /file": writeFile,
		"POST /busy": a.holdBusy, "POST /unbusy": a.releaseBusy,
		"GET /unframed": unframed,
		"GET /held":     heldReply, "POST /crash": crash, "POST /spin": spin,
		"GET /events": a.streamEvents, "POST /events": a.publish, "GET /socket": echoSocket, "POST /echo": echoBody,
	} {
		mux.Handle(pattern, h)
	}
	return mux
}

func printBody(_ http.ResponseWriter, r *http.Request) error {
	_, err := io.Copy(os.Stdout, r.Body)
	return err
}

func (a *app) info(w http.ResponseWriter, _ *http.Request) error {
	env := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return json.NewEncoder(w).Encode(struct {
		PID, UID      int
		Life, Version string
		Env           map[string]string
	}{os.Getpid(), os.Getuid(), a.life, *version, env})
}

func (a *app) health(w http.ResponseWriter, r *http.Request) error {
	if !strings.HasPrefix(r.Host, os.Getenv("TORPOR_HOST")) {
		w.WriteHeader(http.StatusBadRequest) // as frameworks with a list of allowed hosts do
	} else if a.probes.Add(1) <= *unready {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	return nil
}

func ping(w http.ResponseWriter, _ *http.Request) error {
	_, err := io.WriteString(w, "pong from the app")
	return err
}

// nameOwnPort builds a URL from the address that the app listens on, as frameworks do.
func nameOwnPort(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Location", fmt.Sprint("http://", r.Context().Value(http.LocalAddrContextKey), "/ping"))
	w.WriteHeader(http.StatusCreated)
	return nil
}

func headers(w http.ResponseWriter, r *http.Request) error {
	seen := r.Header.Clone()
	seen.Set("Host", r.Host)
	return json.NewEncoder(w).Encode(seen)
}

func (a *app) addRow(_ http.ResponseWriter, r *http.Request) error {
	value, err := io.ReadAll(r.Body)
	if err == nil {
		_, err = a.db.Exec(`INSERT INTO rows (value) VALUES (?)`, string(value))
	}
	return err
}

// tick adds a row with the time for which the call was scheduled.
func (a *app) tick(_ http.ResponseWriter, r *http.Request) error {
	_, err := a.db.Exec(`INSERT INTO rows (value) VALUES (coalesce(nullif(?, ''), 'unscheduled'))`, r.Header.Get("Torpor-Schedule"))
	note("tick")
	return err
}

// listRows answers with the values in order, separated by spaces.
func (a *app) listRows(w http.ResponseWriter, _ *http.Request) error {
	var values string
	err := a.db.QueryRow(`SELECT coalesce(group_concat(value, ' ' ORDER BY id), '') FROM rows`).Scan(&values)
	if err == nil {
		_, err = io.WriteString(w, values)
	}
	return err
}

func readFile(w http.ResponseWriter, r *http.Request) error {
	content, err := os.ReadFile(r.URL.Query().Get("path"))
	if err == nil {
		_, err = w.Write(content)
	}
	return err
}

func writeFile(_ http.ResponseWriter, r *http.Request) error {
	content, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(r.URL.Query().Get("path"), content, 0o644)
}

func (a *app) holdBusy(http.ResponseWriter, *http.Request) error {
	file, err := os.OpenFile(os.Getenv("TORPOR_BUSY"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	a.busy.Store(file)
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
}

func (a *app) releaseBusy(http.ResponseWriter, *http.Request) error { return a.busy.Swap(nil).Close() }

func heldReply(w http.ResponseWriter, _ *http.Request) error {
	note("held")
	waitWhile("hold-reply")
	_, err := fmt.Fprint(w, "released")
	return err
}

func crash(http.ResponseWriter, *http.Request) error {
	note("crash")
	os.Exit(2)
	return nil
}

// unframed sends a body that ends with the connection. With ?crash, the app dies in the middle of it.
func unframed(w http.ResponseWriter, r *http.Request) error {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nfirst half")
	check(err)
	if r.URL.Query().Has("crash") {
		return crash(w, r)
	}
	_, err = io.WriteString(conn, ", second half")
	return errors.Join(err, conn.Close())
}

func spin(http.ResponseWriter, *http.Request) error {
	go func() {
		for turns := new(atomic.Int64); ; {
			turns.Add(1)
		}
	}()
	return nil
}
