// Command ledgerapp is an ordinary SQLite web app for tests and benchmarks of
// replication. It keeps everything in DATA_DIR, and answers a write only after
// making it.
//
// Routes that use a database take "?db=PATH", which defaults to ledger.db. A
// database is made on first use, with the table rows(id, value). A parameter that
// starts with "~/" is a path in HOME.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

var (
	journal = flag.String("journal", "wal", "the journal mode set at each open: wal or delete; empty leaves it alone")
	busy    = flag.Int("busy", 10000, "the busy timeout in milliseconds")
	reopen  = flag.Bool("reopen", false, "open and close the database for each request")
	listen  = flag.String("listen", "tcp", "tcp, unix or inherit")
	strict  = flag.Bool("strict", false, "exit at the start if the database has a table that the app did not make")
	add     = flag.String("add", "", "add this row, print its id and exit")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	check(os.Chdir(os.Getenv("DATA_DIR")))
	a := &app{open: map[string]*database{}, events: make(chan string, 64)}
	if *add != "" {
		id, err := a.insert(mainDatabase, *add)
		check(err)
		fmt.Println(id)
		check(a.closeAll())
		return
	}

	fmt.Println("ledgerapp started")
	check(a.use(mainDatabase, func(*database) error { return nil }))
	if *strict {
		check(a.checkTables())
	}
	listener, err := listener()
	check(err)
	server := &http.Server{Handler: a.routes(), ReadHeaderTimeout: time.Minute}
	go func() { check(server.Serve(listener)) }()
	<-term
	check(a.closeAll())
}

func (a *app) routes() http.Handler {
	mux := http.NewServeMux()
	kept := &keptFiles{open: map[string]*os.File{}, pages: map[string][]byte{}}
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET /{$}":       ping,
		"GET /ping":      ping,
		"POST /rows":     a.addRow,
		"GET /rows":      a.listRows,
		"POST /fill":     a.fill,
		"POST /bump":     a.bump,
		"POST /sql":      a.query,
		"POST /close":    a.closeDatabase,
		"POST /replace":  a.replaceDatabase,
		"POST /reader":   a.beginReader,
		"DELETE /reader": a.endReader,
		"POST /file":     upload,
		"GET /file":      download,
		"POST /append":   kept.appendBody,
		"POST /mapped":   kept.writeMapped,
		"POST /writer":   a.startWriter,
		"POST /fs/{op}":  changeTree,
		"GET /tree":      a.describeTree,
		"POST /move":     a.moveItem,
		"GET /items":     a.listItems,
		"GET /events":    a.streamEvents,
		"POST /events":   a.publish,
		"GET /socket":    a.socket,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := handle(w, r); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	return mux
}

// ping touches nothing on disk.
func ping(w http.ResponseWriter, _ *http.Request) error {
	_, err := fmt.Fprint(w, "pong")
	return err
}

func param(r *http.Request, name string) string {
	value := r.URL.Query().Get(name)
	if rest, inHome := strings.CutPrefix(value, "~/"); inHome {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return value
}

func listener() (net.Listener, error) {
	switch *listen {
	case "unix":
		return net.Listen("unix", os.Getenv("SOCKET"))
	case "inherit":
		return net.FileListener(os.NewFile(3, "listener"))
	default:
		return net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT"))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
