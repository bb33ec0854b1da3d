package edge

import (
	"context"
	"sync"
)

// leash is a request's context that a drain can also cut. Unlike context.WithCancel
// it costs nothing until someone waits on it, which for a quick answer nobody does.
type leash struct {
	context.Context

	mu  sync.Mutex
	cut bool
	// waited is made by the first call of Done.
	waited context.Context
	cancel context.CancelFunc
}

func (l *leash) Done() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waited == nil {
		if l.waited, l.cancel = context.WithCancel(l.Context); l.cut {
			l.cancel()
		}
	}
	return l.waited.Done()
}

func (l *leash) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.waited != nil:
		return l.waited.Err()
	case l.cut:
		return context.Canceled
	}
	return l.Context.Err()
}

// Value lets a context that is derived from l find waited, and so need no goroutine.
func (l *leash) Value(key any) any {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waited != nil {
		return l.waited.Value(key)
	}
	return l.Context.Value(key)
}

func (l *leash) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut = true; l.cancel != nil {
		l.cancel()
	}
}
