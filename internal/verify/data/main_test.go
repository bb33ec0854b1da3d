// Package data tests, on the real binary, that a host's data outlives its
// process and its disk. Each file has one topic.
package data

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for timers and disks. The command line still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(3*runtime.GOMAXPROCS(0))); err != nil {
		panic(err)
	}
	rig.Main(m)
}

const (
	ada = "ada.localhost"
	bob = "bob.localhost"
	cyd = "cyd.localhost"

	mainDB = "ledger.db"
	async  = `durability = "async"`
	mib    = 1 << 20
)

// start runs the test in parallel, on a node of its own.
func start(t *testing.T, flags ...string) *rig.Node {
	t.Helper()
	t.Parallel()
	return rig.Start(t, rig.Options{Flags: flags})
}

// ledger is the program in internal/verify/ledgerapp, with args.
func ledger(t *testing.T, args ...string) rig.App {
	t.Helper()
	return rig.App{Program: rig.Program(t, "./internal/verify/ledgerapp"), Args: args}
}

func configured(app rig.App, lines ...string) rig.App {
	app.Config = lines
	return app
}

// setting is a number from the environment, for longer runs.
func setting(t *testing.T, name string, fallback int) int {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < 1 {
		t.Fatalf("%s is %q, want a number above zero", name, text)
	}
	return value
}

// route is a path with a query made of name and value pairs.
func route(path string, pairs ...string) string {
	query := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	return path + "?" + query.Encode()
}

// noise is incompressible, and the same for the same name.
func noise(name string, size int) string {
	bytes := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(name))).Read(bytes) // it never fails
	return string(bytes)
}

func acknowledged(reply rig.Reply) bool { return reply.Err == nil && reply.Status == http.StatusOK }

// site is one host of the ledger app, as its clients see it.
type site struct {
	t    *testing.T
	n    *rig.Node
	name string
}

// deploy deploys app with the host ada, which it leaves awake.
func deploy(t *testing.T, n *rig.Node, app rig.App) site {
	t.Helper()
	n.Deploy(app, ada)
	return site{t, n, ada}
}

// other is another host of the same node.
func (s site) other(name string) site { return site{s.t, s.n, name} }

// sibling creates another host of the same app.
func (s site) sibling(name string, flags ...string) site {
	s.t.Helper()
	s.n.Run(append([]string{"host", "create", name, "--app", "app"}, flags...)...)
	return s.other(name)
}

func (s site) get(path string) string {
	s.t.Helper()
	return s.n.Get(s.name, path).Is(s.t, http.StatusOK).Body
}

func (s site) post(path, body string) string {
	s.t.Helper()
	return s.n.Post(s.name, path, body).Is(s.t, http.StatusOK).Body
}

func (s site) add(db string, values ...string) {
	s.t.Helper()
	for _, value := range values {
		s.post(route("/rows", "db", db), value)
	}
}

func (s site) sql(db, statement string) string {
	s.t.Helper()
	return strings.TrimSpace(s.post(route("/sql", "db", db), statement))
}

func (s site) fill(db string, megabytes int) {
	s.t.Helper()
	s.post(route("/fill", "db", db, "mb", strconv.Itoa(megabytes)), "")
}

func (s site) close(db string) {
	s.t.Helper()
	s.post(route("/close", "db", db), "")
}

func (s site) upload(path, content string) {
	s.t.Helper()
	s.post(route("/file", "path", path), content)
}

// fs has the app mkdir, remove, rename, symlink, copy, truncate, chmod or fifo a path.
func (s site) fs(op, path, to string) {
	s.t.Helper()
	s.post(route("/fs/"+op, "path", path, "to", to), "")
}

func (s site) rows(db string) []string {
	s.t.Helper()
	return strings.Fields(s.get(route("/rows", "db", db)))
}

// hasRows checks that a database is sound and has exactly these rows.
func (s site) hasRows(db string, want ...string) {
	s.t.Helper()
	if got := s.rows(db); !slices.Equal(got, want) {
		s.t.Fatalf("%q of %s has the rows %.20q, want %.20q", db, s.name, got, want)
	}
	s.isSound(db)
}

func (s site) isSound(db string) {
	s.t.Helper()
	rig.Equal(s.t, "the integrity check of "+db, s.sql(db, "PRAGMA integrity_check"), "ok")
}

func (s site) hasFiller(db string, megabytes int) {
	s.t.Helper()
	rig.Equal(s.t, "bytes of filler in "+db, s.sql(db, "SELECT sum(length(bytes)) FROM filler"), strconv.Itoa(megabytes*mib))
}

func (s site) hasFile(path, want string) {
	s.t.Helper()
	if got := s.get(route("/file", "path", path)); got != want {
		s.t.Fatalf("%q of %s has %d bytes %.40q, want %d bytes %.40q", path, s.name, len(got), got, len(want), want)
	}
}

func (s site) lacksFile(path string) {
	s.t.Helper()
	rig.Equal(s.t, "the status of "+path, s.n.Get(s.name, route("/file", "path", path)).Status, http.StatusNotFound)
}

// tree describes everything in the data folder but the open databases.
func (s site) tree() map[string]string {
	s.t.Helper()
	return rig.Decode[map[string]string](s.t, s.get("/tree"))
}

func (s site) hasTree(want map[string]string) {
	s.t.Helper()
	got := s.tree()
	all := maps.Clone(got)
	maps.Copy(all, want)
	var differences strings.Builder
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if got[path] != want[path] {
			fmt.Fprintf(&differences, "\n%s is %q, want %q", path, got[path], want[path])
		}
	}
	if differences.Len() > 0 {
		s.t.Fatalf("the folder of %s differs:%s", s.name, &differences)
	}
}

// starts is how often the app has started on this host, by its log. The note of a crash quotes that line too.
func (s site) starts() int {
	s.t.Helper()
	return strings.Count(s.n.Run("logs", s.name), " app     ledgerapp started\n")
}

func (s site) point() string {
	s.t.Helper()
	return s.n.Host(s.name).Replication.Point
}

// awaitServing waits out the backoff of a host that was down.
func (s site) awaitServing() {
	s.t.Helper()
	rig.Await(s.t, s.name+" to serve", func() bool { return acknowledged(s.n.Get(s.name, "/ping")) })
}
