// Package inotify reports changes in trees of folders.
//
// It exists beside the usual libraries for two things. Drain makes sure that
// every change made so far has been reported, which a channel of events cannot
// promise. And watches and queues are a budget: a tree that takes too much of
// either loses its own watches, and no other tree's.
package inotify

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// Limits is a hub's share of what the kernel allows one user.
type Limits struct {
	// Queues bounds the inotify instances. Each tree has one of its own while they last.
	Queues int
	// Watches bounds the folders of all trees, and WatchesPerTree those of one.
	Watches, WatchesPerTree int
	// Events is the length of a queue.
	Events int
}

// KernelLimits leaves some of each limit to the user's other programs.
func KernelLimits() (Limits, error) {
	var errs error
	read := func(name string) int {
		text, err := os.ReadFile("/proc/sys/fs/inotify/" + name)
		value, parseErr := strconv.Atoi(strings.TrimSpace(string(text)))
		errs = cmp.Or(errs, err, parseErr)
		return value
	}
	watches := read("max_user_watches")
	limits := Limits{Queues: read("max_user_instances") / 2, Watches: watches / 4 * 3, WatchesPerTree: watches / 4, Events: read("max_queued_events")}
	if errs != nil {
		return Limits{}, fmt.Errorf("read the limits of the file watcher: %w", errs)
	}
	return limits, nil
}

// Hub shares a node's watches and queues among its trees.
type Hub struct {
	limits  Limits
	watches atomic.Int64
	closing sync.WaitGroup

	mu sync.Mutex
	// first stays open, so that a tree always finds a queue.
	first  *queue
	queues map[*queue]int
	trees  map[*Tree]bool
}

// NewHub starts to deliver events.
func NewHub(limits Limits) (*Hub, error) {
	first, err := newQueue(limits.Events)
	if err != nil {
		return nil, fmt.Errorf("start the file watcher: %w; see the sysctl fs.inotify.max_user_instances", err)
	}
	return &Hub{limits: limits, first: first, queues: map[*queue]int{first: 0}, trees: map[*Tree]bool{}}, nil
}

// Close ends the hub. A tree that is still open loses its watches first, or it
// would later remove them through a descriptor that may be another file's by then.
func (h *Hub) Close() (err error) {
	h.closing.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	for t := range h.trees {
		t.queue.mu.Lock()
		t.unwatch()
		t.queue.mu.Unlock()
	}
	for q := range h.queues {
		err = errors.Join(err, q.file.Close())
	}
	return err
}

// Tree returns a tree with no watches yet. The sink runs under a lock of the
// hub's, so it must be quick and must not call the tree.
func (h *Hub) Tree(sink func(Event)) *Tree {
	h.mu.Lock()
	defer h.mu.Unlock()
	q := slices.MinFunc(slices.Collect(maps.Keys(h.queues)), func(a, b *queue) int { return h.queues[a] - h.queues[b] })
	if h.queues[q] > 0 && len(h.queues) < h.limits.Queues {
		// If the kernel has no instance left, the tree shares one.
		if own, err := newQueue(h.limits.Events); err == nil {
			q = own
		}
	}
	t := &Tree{hub: h, queue: q, sink: sink, watches: map[string]int32{}}
	h.queues[q]++
	h.trees[t] = true
	q.join(t)
	return t
}

func (h *Hub) leave(t *Tree) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.trees[t] {
		return
	}
	delete(h.trees, t)
	h.queues[t.queue]--
	if h.queues[t.queue] == 0 && t.queue != h.first {
		delete(h.queues, t.queue)
		// The kernel takes milliseconds to close an instance, and nothing was written to it.
		h.closing.Go(func() { _ = t.queue.file.Close() })
	}
}

// unwatchLargest frees the watches of the tree that has the most. With none to free, asker goes without.
func (h *Hub) unwatchLargest(asker *Tree) {
	h.mu.Lock()
	largest := asker
	for t := range h.trees {
		if t.count.Load() > largest.count.Load() {
			largest = t
		}
	}
	h.mu.Unlock()
	largest.queue.mu.Lock()
	defer largest.queue.mu.Unlock()
	largest.unwatch()
}
