package inotify

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Tree is one watched tree of folders. Its owner adds each folder before reading that folder.
type Tree struct {
	hub   *Hub
	queue *queue
	sink  func(Event)
	// count is the number of watches.
	count atomic.Int64

	// The queue's lock guards the rest.
	watches   map[string]int32
	unwatched bool
	// backlog counts the tree's events in the present delivery.
	backlog int
}

// Drain returns once every change made before the call has reached the sink.
// With nothing to report it costs one system call and no lock.
func (t *Tree) Drain() {
	_ = t.queue.raw.Control(func(uintptr) { t.queue.deliver() }) // Control fails once the tree is closed
}

// Add watches an open folder under a relative path. A folder that has moved takes its
// new path. Of the root, ".", only the names are watched, and not the content of its files.
// If the budget is used up, this tree or a larger one gets the event Unwatched.
func (t *Tree) Add(folder *os.File, relative string) error {
	for {
		err := t.add(folder, relative)
		if !errors.Is(err, unix.ENOSPC) {
			return err
		}
		t.hub.unwatchLargest(t)
	}
}

func (t *Tree) add(folder *os.File, relative string) error {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	old, watched := t.watches[relative]
	if !watched && t.count.Load() >= int64(t.hub.limits.WatchesPerTree) {
		t.unwatch()
	}
	if t.unwatched {
		return nil
	}
	if !watched && t.hub.watches.Load() >= int64(t.hub.limits.Watches) {
		return unix.ENOSPC
	}
	mask := uint32(contentMask)
	if relative == "." {
		mask = nameMask
	}
	// The descriptor's link leads to this very folder, whatever has become of its path.
	added, err := unix.InotifyAddWatch(t.queue.fd, "/proc/self/fd/"+strconv.Itoa(int(folder.Fd())), mask)
	if err != nil {
		return &os.PathError{Op: "watch", Path: relative, Err: err}
	}
	wd := int32(added)
	if watched && old != wd {
		t.remove(relative)
	}
	t.queue.forget(wd)
	t.queue.watches[wd], t.watches[relative] = watch{tree: t, path: relative}, wd
	t.count.Add(1)
	t.hub.watches.Add(1)
	return nil
}

// Remove stops watching the folder that was last added at a relative path.
func (t *Tree) Remove(relative string) {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.remove(relative)
}

func (t *Tree) remove(relative string) {
	if wd, ok := t.watches[relative]; ok {
		_, _ = unix.InotifyRmWatch(t.queue.fd, uint32(wd)) // the kernel drops the watch of a deleted folder itself
		t.queue.forget(wd)
	}
}

// unwatch tells the sink first, so that no change falls between the last event and the first scan.
func (t *Tree) unwatch() {
	if !t.unwatched {
		t.sink(Event{Op: Unwatched, Path: "."})
	}
	t.removeAll()
}

func (t *Tree) removeAll() {
	t.unwatched = true
	// With the watches forgotten first, the events that are read below do not reach this tree's sink.
	descriptors := slices.Collect(maps.Values(t.watches))
	for _, wd := range descriptors {
		t.queue.forget(wd)
	}
	for i, wd := range descriptors {
		_, _ = unix.InotifyRmWatch(t.queue.fd, uint32(wd)) // as in remove
		// Each removal queues an event, and thousands would overflow the queue.
		if i%removalsPerRead == removalsPerRead-1 {
			t.queue.readRemovals()
		}
	}
}

// Close removes every watch. The sink is not called again.
func (t *Tree) Close() {
	t.queue.mu.Lock()
	t.removeAll()
	delete(t.queue.trees, t)
	t.queue.mu.Unlock()
	t.hub.leave(t)
}
