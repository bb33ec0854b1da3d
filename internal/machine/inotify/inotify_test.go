package inotify

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// watched is a folder whose events pile up.
type watched struct {
	*Tree
	root   string
	mu     sync.Mutex
	events []Event
}

// newHub has one queue, which its trees share, and room for eight watches, six for a tree.
func newHub(t *testing.T) *Hub {
	t.Helper()
	limits, err := KernelLimits()
	check(t, err)
	hub, err := NewHub(Limits{Queues: 1, Watches: 8, WatchesPerTree: 6, Events: limits.Events})
	check(t, err)
	t.Cleanup(func() { check(t, hub.Close()) })
	return hub
}

// watchTree watches the folder "in" of a new tree.
func watchTree(t *testing.T, hub *Hub) *watched {
	t.Helper()
	w := &watched{root: t.TempDir()}
	w.Tree = hub.Tree(func(ev Event) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.events = append(w.events, ev)
	})
	w.add(t, ".", "in")
	w.take()
	return w
}

func (w *watched) add(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		check(t, os.MkdirAll(w.path(name), 0o700))
		folder, err := os.Open(w.path(name))
		check(t, err)
		check(t, errors.Join(w.Add(folder, name), folder.Close()))
	}
}

// wantWatched is for a tree that has had no events.
func (w *watched) wantWatched(t *testing.T) {
	t.Helper()
	check(t, os.Mkdir(w.path("in/new"), 0o700))
	w.want(t, Event{Created, "in/new"})
}

func (w *watched) wantUnwatched(t *testing.T) {
	t.Helper()
	if !slices.Contains(w.take(), Event{Unwatched, "."}) {
		t.Fatal("the tree was not told that it is unwatched")
	}
	check(t, os.Mkdir(w.path("in/new"), 0o700))
	w.want(t)
}

func (w *watched) path(name string) string { return filepath.Join(w.root, name) }

func (w *watched) take() (events []Event) {
	w.Drain()
	w.mu.Lock()
	defer w.mu.Unlock()
	events, w.events = w.events, nil
	return events
}

func (w *watched) want(t *testing.T, want ...Event) {
	t.Helper()
	if got := w.take(); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestDrainReportsEveryChangeMadeBeforeIt(t *testing.T) {
	w := watchTree(t, newHub(t))
	for range 500 {
		check(t, os.WriteFile(w.path("in/a"), []byte("text"), 0o600))
		w.want(t, Event{Created, "in/a"}, Event{Opened, "in/a"}, Event{Written, "in/a"}, Event{WriterClosed, "in/a"})
		check(t, os.Chmod(w.path("in/a"), 0o644))
		check(t, os.Rename(w.path("in/a"), w.path("in/b")))
		check(t, os.Remove(w.path("in/b")))
		w.want(t, Event{Altered, "in/a"}, Event{MovedOut, "in/a"}, Event{MovedIn, "in/b"}, Event{Deleted, "in/b"})
	}
}

func TestAMovedFolderTakesItsNewPath(t *testing.T) {
	w := watchTree(t, newHub(t))
	check(t, os.Rename(w.path("in"), w.path("new")))
	w.add(t, "new")
	w.Remove("in")
	w.take()
	check(t, os.Mkdir(w.path("new/a"), 0o700))
	w.want(t, Event{Created, "new/a"})
}

func TestAClosedTreeHearsNothingAndItsNeighbourGoesOn(t *testing.T) {
	hub := newHub(t)
	closed, open := watchTree(t, hub), watchTree(t, hub)
	closed.Close()
	check(t, errors.Join(os.RemoveAll(closed.root), os.Remove(open.path("in")), os.Remove(open.root)))
	closed.want(t)
	open.want(t, Event{Deleted, "in"}, Event{Deleted, "."})
}

func TestATreePastItsShareLosesOnlyItsOwnWatches(t *testing.T) {
	hub := newHub(t)
	large, small := watchTree(t, hub), watchTree(t, hub)
	large.add(t, "1", "2", "3", "4", "5")
	large.wantUnwatched(t)
	small.wantWatched(t)
}

func TestTheLargestTreeMakesRoomForANewOne(t *testing.T) {
	hub := newHub(t)
	large, small := watchTree(t, hub), watchTree(t, hub)
	large.add(t, "1", "2", "3", "4")
	watchTree(t, hub).wantWatched(t)
	large.wantUnwatched(t)
	small.wantWatched(t)
}

// flood queues so many events while nothing reads the queue.
func (w *watched) flood(t *testing.T, events int) {
	t.Helper()
	err := errors.Join(os.WriteFile(w.path("in/0"), nil, 0o600), os.WriteFile(w.path("in/1"), nil, 0o600))
	w.queue.mu.Lock()
	defer w.queue.mu.Unlock()
	for i := 0; err == nil && i < events; i++ {
		err = os.Chmod(w.path("in/"+strconv.Itoa(i%2)), 0o600)
	}
	check(t, err)
}

func TestATreeThatFloodsASharedQueueIsTakenOffIt(t *testing.T) {
	hub := newHub(t)
	busy, quiet := watchTree(t, hub), watchTree(t, hub)
	busy.flood(t, hub.limits.Events*3/4)
	busy.wantUnwatched(t)
	quiet.wantWatched(t)
}

func TestAnOverflowIsReportedOnlyToTheTreesOfItsQueue(t *testing.T) {
	hub := newHub(t)
	busy, sharing := watchTree(t, hub), watchTree(t, hub)
	hub.limits.Queues = 2
	apart := watchTree(t, hub)
	busy.flood(t, hub.limits.Events+100)
	lost := Event{Lost, "."}
	if !slices.Contains(busy.take(), lost) || !slices.Contains(sharing.take(), lost) {
		t.Fatal("a tree was not told")
	}
	apart.wantWatched(t)
}

func TestATreeThatOutlivesItsHubIsToldAndKeepsNoWatch(t *testing.T) {
	hub, err := NewHub(Limits{Queues: 1, Watches: 10, WatchesPerTree: 10, Events: 100})
	if err != nil {
		t.Fatal(err)
	}
	var last Event
	tree := hub.Tree(func(ev Event) { last = ev })
	defer tree.Close()
	folder, err := os.Open(t.TempDir())
	if err == nil {
		err = errors.Join(tree.Add(folder, "."), folder.Close(), hub.Close())
	}
	if err != nil || last.Op != Unwatched || len(tree.watches) > 0 {
		t.Fatalf("the last event is %v, and %d watches are left (%v)", last, len(tree.watches), err)
	}
}
