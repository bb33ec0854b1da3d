package cluster

import (
	"context"
	"sync"

	"torpor/internal/core/state"
)

// Changes names what has changed since a watcher was last called.
type Changes struct {
	Hosts map[string]bool
	Apps  map[string]bool
	// Nodes is set by any change to a member but the renewal of its lease.
	Nodes bool
	// All is set when anything may have changed: at the first call, after a
	// snapshot is installed, and when leadership comes or goes.
	All bool
}

// Watch calls handle with each batch of changes until ctx ends. The state that
// handle then reads is at least as new as the changes. A slow handler only makes
// its next batch larger, and never delays Raft.
func (n *Node) Watch(ctx context.Context, handle func(Changes)) {
	w := n.fsm.watchers.add()
	defer n.fsm.watchers.remove(w)
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.ready:
			handle(n.fsm.watchers.take(w))
		}
	}
}

// Await returns the first state that satisfies done.
func (n *Node) Await(ctx context.Context, done func(*state.State) bool) (*state.State, error) {
	for {
		changed := n.Changed()
		if s := n.State(); done(s) {
			return s, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// While returns a context that also ends once the state no longer satisfies condition.
func (n *Node) While(ctx context.Context, condition func(*state.State) bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = n.Await(ctx, func(s *state.State) bool { return !condition(s) }) // the context ends either way
	}()
	return ctx, cancel
}

// Changed returns a channel that is closed at the next change of the state, or of this node's leadership.
func (n *Node) Changed() <-chan struct{} {
	ws := &n.fsm.watchers
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.changed == nil {
		ws.changed = make(chan struct{})
	}
	return ws.changed
}

type watcher struct {
	ready   chan struct{}
	pending Changes
}

type watchers struct {
	mu      sync.Mutex
	all     map[*watcher]bool
	changed chan struct{}
}

func (ws *watchers) add() *watcher {
	w := &watcher{ready: make(chan struct{}, 1), pending: Changes{All: true}}
	w.ready <- struct{}{}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all = addKeys(ws.all, w)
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
	if ws.changed != nil {
		close(ws.changed)
		ws.changed = nil
	}
	for w := range ws.all {
		w.pending.Nodes = w.pending.Nodes || changes.Nodes
		w.pending.All = w.pending.All || all
		w.pending.Hosts = addKeys(w.pending.Hosts, changes.Hosts...)
		w.pending.Apps = addKeys(w.pending.Apps, changes.Apps...)
		select {
		case w.ready <- struct{}{}:
		default:
		}
	}
}

// addKeys adds keys to a set, which it makes if that is nil.
func addKeys[K comparable](set map[K]bool, keys ...K) map[K]bool {
	for _, key := range keys {
		if set == nil {
			set = map[K]bool{}
		}
		set[key] = true
	}
	return set
}
