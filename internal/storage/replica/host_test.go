package replica

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/claim"
	"torpor/internal/machine/crypt"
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

// host is the saved folders, their app and their replica, on a real history.
type host struct {
	*Replica
	t     *testing.T
	opts  Options
	store *storetest.Faulty
	// reader sees the store without faults, and its calls are not counted.
	reader  *history.History
	stalled atomic.Bool
	// read, sent and fallbacks add up what the observer hears.
	read, sent, fallbacks atomic.Int64

	app *app
	pid atomic.Int64
	// frozen is locked from Freeze to Thaw, so that no new app starts in between.
	frozen sync.Mutex
}

var roomy = inotify.Limits{Queues: 1, Watches: 1000, WatchesPerTree: 1000, Events: 16384}

func newHost(t *testing.T) *host { return newHostWithin(t, roomy) }

func newHostWithin(t *testing.T, limits inotify.Limits) *host {
	t.Helper()
	hub, err := inotify.NewHub(limits)
	check(t, err)
	times, err := ProbeTimes(t.TempDir())
	check(t, err)
	h := &host{t: t, store: &storetest.Faulty{Store: storetest.Dir(t)}}
	check(t, store.Enroll(t.Context(), h.store, enrollment))
	key := crypt.NewKey()
	h.reader = history.NewRepository(h.store.Store, key, t.TempDir()).History("one")
	h.opts = Options{
		Root: t.TempDir(), Work: t.TempDir(), Hub: hub, Times: times, MaxWait: timeout, Observer: h,
		History: history.NewRepository(h.store, key, t.TempDir()).History("one"),
		Guard:   func(ctx context.Context) error { return store.Unfenced(ctx, h.store, enrollment) },
	}
	for _, folder := range []string{history.DataFolder, history.HomeFolder} {
		check(t, os.Mkdir(filepath.Join(h.opts.Root, folder), 0o700))
	}
	h.restartApp()
	t.Cleanup(func() { check(t, hub.Close()) })
	return h
}

func (h *host) restartApp() {
	h.frozen.Lock()
	defer h.frozen.Unlock()
	if h.app != nil {
		h.app.kill()
	}
	h.app = startApp(h.t, h.path("."))
	h.pid.Store(int64(h.app.cmd.Process.Pid))
	// The replica goes before the app that it may be freezing.
	h.t.Cleanup(func() {
		if h.Replica != nil {
			h.Abandon()
		}
	})
}

// withDatabase returns a host whose app.db is attached and open, with three
// saved rows that only its WAL has. Its loop is not running.
func withDatabase(t *testing.T) *host {
	t.Helper()
	h := newHost(t)
	h.app.create("app.db", "wal")
	h.app.close("app.db")
	h.begin()
	for range 3 {
		h.app.insert("app.db", 10)
	}
	h.step()
	return h
}

func (h *host) Saved(_ claim.Position, sent int64) { h.sent.Add(sent) }
func (h *host) Read(bytes int64)                   { h.read.Add(bytes) }
func (h *host) FellBack(Fallback)                  { h.fallbacks.Add(1) }
func (h *host) Uploading(_, _ int64)               {}
func (h *host) Waited(time.Duration)               {}
func (h *host) Note(text string)                   { h.t.Log(text) }

func (h *host) PIDs() ([]int, error) { return []int{int(h.pid.Load())}, nil }

// Freeze returns once every thread of the app has stopped.
func (h *host) Freeze(context.Context) error {
	h.frozen.Lock()
	err := h.app.cmd.Process.Signal(syscall.SIGSTOP)
	for err == nil {
		err = unix.Waitid(unix.P_PID, int(h.pid.Load()), &unix.Siginfo{}, unix.WSTOPPED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			break
		}
		err = nil
	}
	if err != nil {
		h.frozen.Unlock()
	}
	return err
}

func (h *host) Thaw() error {
	defer h.frozen.Unlock()
	return h.app.cmd.Process.Signal(syscall.SIGCONT)
}

// begin attaches the app, and does not start the loop.
func (h *host) begin() {
	h.t.Helper()
	begun, err := Begin(h.t.Context(), h.opts, Start{Epoch: 1})
	check(h.t, err)
	h.Replica = begun
	h.attach(h)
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
	h.Replica = resumed
	h.restartApp()
	h.Run(h)
}

func (h *host) path(name string) string { return filepath.Join(h.opts.Root, history.DataFolder, name) }

func (h *host) write(name, text string) {
	h.t.Helper()
	// A child that another test forks meanwhile would close the file last, which counts as a later change.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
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
