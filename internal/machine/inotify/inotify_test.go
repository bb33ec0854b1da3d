package inotify

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// watched is a folder whose events pile up. Holding mu stalls the hub.
type watched struct {
	*Folder
	mu     sync.Mutex
	events []Event
}

func newHub(t *testing.T) *Hub {
	t.Helper()
	hub, err := NewHub()
	check(t, err)
	t.Cleanup(func() { check(t, hub.Close()) })
	return hub
}

func watch(t *testing.T, hub *Hub) *watched {
	t.Helper()
	w := &watched{}
	w.Folder = hub.Folder(t.TempDir(), func(ev Event) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.events = append(w.events, ev)
	})
	check(t, w.Add("."))
	return w
}

func (w *watched) path(name string) string { return filepath.Join(w.root, name) }

func (w *watched) take() (events []Event) {
	w.hub.Drain()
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
	w := watch(t, newHub(t))
	for range 500 {
		check(t, os.WriteFile(w.path("a"), []byte("text"), 0o600))
		w.want(t, Event{Appeared, "a"}, Event{Written, "a"}, Event{Closed, "a"})
		check(t, os.Chmod(w.path("a"), 0o644))
		check(t, os.Rename(w.path("a"), w.path("b")))
		check(t, os.Remove(w.path("b")))
		w.want(t, Event{Altered, "a"}, Event{Gone, "a"}, Event{Appeared, "b"}, Event{Gone, "b"})
	}
}

func TestAMovedFolderTakesItsNewPath(t *testing.T) {
	w := watch(t, newHub(t))
	check(t, os.Mkdir(w.path("old"), 0o700))
	check(t, w.Add("old"))
	check(t, os.Rename(w.path("old"), w.path("new")))
	check(t, w.Add("new"))
	w.Remove("old")
	w.take()
	check(t, os.Mkdir(w.path("new/a"), 0o700))
	w.want(t, Event{Appeared, "new/a"})
}

func TestAClosedFolderHearsNothingAndItsNeighbourGoesOn(t *testing.T) {
	hub := newHub(t)
	closed, open := watch(t, hub), watch(t, hub)
	closed.Close()
	check(t, os.Remove(closed.root))
	check(t, os.Remove(open.root))
	closed.want(t)
	open.want(t, Event{Gone, "."})
}

func TestAnOverflowIsReportedToEveryFolder(t *testing.T) {
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	check(t, err)
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check(t, err)
	hub := newHub(t)
	busy, quiet := watch(t, hub), watch(t, hub)
	check(t, os.WriteFile(busy.path("0"), nil, 0o600))
	check(t, os.WriteFile(busy.path("1"), nil, 0o600))
	busy.mu.Lock()
	for i := 0; err == nil && i < limit+4096; i++ {
		err = os.Chmod(busy.path(strconv.Itoa(i%2)), 0o600)
	}
	busy.mu.Unlock()
	check(t, err)
	if lost := (Event{Lost, "."}); !slices.Contains(busy.take(), lost) || !slices.Contains(quiet.take(), lost) {
		t.Fatal("a folder was not told")
	}
}
