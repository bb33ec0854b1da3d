package cluster

import (
	"context"
	"sync"

	"torpor/internal/core/state"
)

// Changes names what has changed since a watcher last looked.
type Changes struct {
	Hosts map[string]bool
	Apps  map[string]bool
	// All is set when anything may have changed: at the first look, after a
	// snapshot is installed, and when leadership comes or goes.
	All bool
}

// Watch calls look with each batch of changes until ctx ends. The state that
// look then reads is at least as new as the changes. A slow look only makes
// its next batch larger, and never delays Raft.
func (n *Node) Watch(ctx context.Context, look func(Changes)) {
	w := n.fsm.watchers.add()
	defer n.fsm.watchers.remove(w)
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.ready:
			look(n.fsm.watchers.take(w))
		}
	}
}

// Await returns the first state that satisfies done.
func (n *Node) Await(ctx context.Context, done func(*state.State) bool) (*state.State, error) {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var found *state.State
	n.Watch(watching, func(Changes) {
		if s := n.State(); found == nil && done(s) {
			found = s
			stop()
		}
	})
	if found == nil {
		return nil, ctx.Err()
	}
	return found, nil
}

type watcher struct {
	ready   chan struct{}
	pending Changes
}

type watchers struct {
	mu  sync.Mutex
	all map[*watcher]bool
}

func (ws *watchers) add() *watcher {
	w := &watcher{ready: make(chan struct{}, 1), pending: Changes{All: true}}
	w.ready <- struct{}{}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all = marked(ws.all, w)
	return w
}

func (ws *watchers) remove(w *watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.all, w)
}

func (ws *watchers) take(w *watcher) Changes {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	changes := w.pending
	w.pending = Changes{}
	return changes
}

func (ws *watchers) publish(changes state.Changes, all bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.all {
		w.pending.All = w.pending.All || all
		w.pending.Hosts = marked(w.pending.Hosts, changes.Hosts...)
		w.pending.Apps = marked(w.pending.Apps, changes.Apps...)
		select {
		case w.ready <- struct{}{}:
		default:
		}
	}
}

func marked[K comparable](set map[K]bool, keys ...K) map[K]bool {
	for _, key := range keys {
		if set == nil {
			set = map[K]bool{}
		}
		set[key] = true
	}
	return set
}
