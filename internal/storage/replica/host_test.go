package replica

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/machine/inotify"
	"torpor/internal/storage/history"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

const timeout = 30 * time.Second

var enrollment = store.Enrollment{Cluster: "c", Number: 1}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// host is a folder, its app and its replica, on a real history.
type host struct {
	*Replica
	t     *testing.T
	opts  Options
	store *storetest.Faulty
	// reader sees the store without faults, and its calls are not counted.
	reader   *history.History
	app      *app
	uploaded atomic.Int64
	stalled  atomic.Bool
}

func newHost(t *testing.T) *host {
	t.Helper()
	hub, err := inotify.NewHub()
	check(t, err)
	h := &host{t: t, store: &storetest.Faulty{Store: storetest.Dir(t)}}
	check(t, store.Enroll(t.Context(), h.store, enrollment))
	h.reader = history.NewRepository(h.store.Store, t.TempDir()).History("one")
	h.opts = Options{
		Data: t.TempDir(), Work: t.TempDir(), Hub: hub, MaxWait: timeout, Observer: h,
		History: history.NewRepository(h.store, t.TempDir()).History("one"),
		Guard:   func(ctx context.Context) error { return store.Unfenced(ctx, h.store, enrollment) },
	}
	h.app = startApp(t, h.opts.Data)
	t.Cleanup(func() {
		if h.Replica != nil {
			h.Abandon()
		}
		check(t, hub.Close())
	})
	return h
}

// withDatabase returns a host whose app.db is attached and open, with three
// saved rows that only its WAL has. Its loop is not running.
func withDatabase(t *testing.T) *host {
	t.Helper()
	h := newHost(t)
	h.app.create("app.db", "wal")
	h.app.close("app.db")
	h.begin("app.db")
	for range 3 {
		h.app.insert("app.db", 10)
	}
	h.step()
	return h
}

func (h *host) Saved(claim.Position) {}
func (h *host) Waited(time.Duration) {}
func (h *host) Note(text string)     { h.t.Log(text) }

func (h *host) Uploading(done, total int64) {
	if done == total {
		h.uploaded.Add(total)
	}
}

func (h *host) Freeze(context.Context) error { return h.app.cmd.Process.Signal(syscall.SIGSTOP) }
func (h *host) Thaw() error                  { return h.app.cmd.Process.Signal(syscall.SIGCONT) }

func (h *host) begin(databases ...string) {
	h.t.Helper()
	begun, err := Begin(h.t.Context(), h.opts, 1, history.Meta{}, databases)
	check(h.t, err)
	h.Replica, begun.freezer = begun, h
}

// step runs one round in place of the loop, so that a test decides what the round finds.
func (h *host) step() {
	h.t.Helper()
	check(h.t, h.round(h.t.Context(), false))
	check(h.t, h.Err())
}

func (h *host) save() {
	h.t.Helper()
	check(h.t, h.Save(h.t.Context()))
}

func (h *host) stop() {
	h.t.Helper()
	h.pause()
	h.app.kill()
	check(h.t, h.Close(h.t.Context()))
}

func (h *host) wake() {
	h.t.Helper()
	resumed, err := Resume(h.opts, h.Status().Position)
	check(h.t, err)
	resumed.Attach()
	h.Replica, h.app = resumed, startApp(h.t, h.opts.Data)
	h.Run(h)
}

func (h *host) path(name string) string { return filepath.Join(h.opts.Data, name) }

func (h *host) write(name, text string) {
	h.t.Helper()
	check(h.t, os.WriteFile(h.path(name), []byte(text), 0o644))
}

func (h *host) remove(names ...string) {
	h.t.Helper()
	for _, name := range names {
		check(h.t, os.RemoveAll(h.path(name)))
	}
}

func (h *host) rename(from, to string) {
	h.t.Helper()
	check(h.t, os.Rename(h.path(from), h.path(to)))
}

func (h *host) newest() *history.Point {
	h.t.Helper()
	point, err := h.reader.Newest(h.t.Context(), claim.Position{Epoch: 1, Round: 1})
	check(h.t, err)
	return point
}

func (h *host) restore() string {
	h.t.Helper()
	dir := h.t.TempDir()
	check(h.t, h.newest().Restore(h.t.Context(), dir, nil))
	return dir
}

// restoredQuery asks a restored database, which must be sound, for one value.
func restoredQuery(t *testing.T, path, query string) (value string) {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_pragma=synchronous(off)")
	check(t, err)
	defer func() { check(t, db.Close()) }()
	check(t, db.QueryRow("PRAGMA integrity_check").Scan(&value))
	if value != "ok" {
		t.Fatalf("%s is corrupt: %s", path, value)
	}
	check(t, db.QueryRow(query).Scan(&value))
	return value
}

func (h *host) wantSavedRows(name string, want int) {
	h.t.Helper()
	if got := restoredQuery(h.t, filepath.Join(h.restore(), name), "SELECT count(*) FROM t"); got != fmt.Sprint(want) {
		h.t.Fatalf("the restored %s has %s rows, want %d", name, got, want)
	}
}

// describeTree never opens a database's files: that would drop the replica's locks.
func describeTree(t *testing.T, dir string, rows func(name string) string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		if err != nil || path == dir || strings.Contains(name, ".db-") {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content string
		switch {
		case entry.IsDir():
		case entry.Type() == fs.ModeSymlink:
			content, err = os.Readlink(path)
		case strings.HasSuffix(name, ".db"):
			content = rows(name)
		default:
			var data []byte
			data, err = os.ReadFile(path)
			content = fmt.Sprintf("%d %x", len(data), sha256.Sum256(data))
		}
		tree[name] = info.Mode().String() + " " + content
		return err
	}))
	return tree
}

// wantRestorable compares the newest point with the folder as the app sees it.
func (h *host) wantRestorable() {
	h.t.Helper()
	dir := h.restore()
	got := describeTree(h.t, dir, func(name string) string { return restoredQuery(h.t, filepath.Join(dir, name), digest) })
	want := describeTree(h.t, h.opts.Data, func(name string) string { return h.app.query(name, digest) })
	if !maps.Equal(got, want) {
		h.t.Fatalf("the newest point is\n%q\nand the folder is\n%q", got, want)
	}
}
