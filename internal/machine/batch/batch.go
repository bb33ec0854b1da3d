// Package batch lets callers share a piece of work that began after they asked for it.
package batch

import (
	"context"
	"sync"
)

// Work runs one function at a time. Callers who come during a run share the
// next run, so each result is newer than its call. The zero value is ready.
type Work[T any] struct {
	mu      sync.Mutex
	running bool
	next    *run[T]
}

type run[T any] struct {
	do    func() (T, error)
	done  chan struct{}
	value T
	err   error
}

// Next returns the result of a run that begins after the call. Of the callers
// who share it, the first one's function is used.
func (w *Work[T]) Next(ctx context.Context, do func() (T, error)) (value T, err error) {
	r := w.join(do)
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// Start is Next without the wait.
func (w *Work[T]) Start(do func() (T, error)) { w.join(do) }

func (w *Work[T]) join(do func() (T, error)) *run[T] {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.next == nil {
		w.next = &run[T]{do: do, done: make(chan struct{})}
	}
	if !w.running {
		w.running = true
		go w.drain()
	}
	return w.next
}

func (w *Work[T]) drain() {
	for r := w.take(); r != nil; r = w.take() {
		r.value, r.err = r.do()
		close(r.done)
	}
}

func (w *Work[T]) take() (r *run[T]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r, w.next = w.next, nil
	w.running = r != nil
	return r
}

// Group is a Work for each key that has callers. The zero value is ready.
type Group[K comparable, T any] struct {
	mu    sync.Mutex
	works map[K]*counted[T]
}

type counted[T any] struct {
	Work[T]
	callers int
}

// Callers returns how many callers are waiting under a key.
func (g *Group[K, T]) Callers(key K) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.works[key]; w != nil {
		return w.callers
	}
	return 0
}

// Next is Work.Next for one key. A run whose callers have all given up may overlap the next run.
func (g *Group[K, T]) Next(ctx context.Context, key K, do func() (T, error)) (T, error) {
	g.mu.Lock()
	w := g.works[key]
	if w == nil {
		w = new(counted[T])
		if g.works == nil {
			g.works = map[K]*counted[T]{}
		}
		g.works[key] = w
	}
	w.callers++
	g.mu.Unlock()
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		w.callers--
		if w.callers == 0 {
			delete(g.works, key)
		}
	}()
	return w.Next(ctx, do)
}
