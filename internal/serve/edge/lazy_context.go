package edge

import (
	"context"
	"sync"
)

// lazyContext is a request's context that a drain can also cut. Unlike context.WithCancel
// it costs nothing until Done is called, and for a quick answer Done never is.
type lazyContext struct {
	context.Context

	mu  sync.Mutex
	cut bool
	// inner is made by the first call of Done.
	inner  context.Context
	cancel context.CancelFunc
}

func (l *lazyContext) Done() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inner == nil {
		l.inner, l.cancel = context.WithCancel(l.Context)
		if l.cut {
			l.cancel()
		}
	}
	return l.inner.Done()
}

func (l *lazyContext) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.inner != nil:
		return l.inner.Err()
	case l.cut:
		return context.Canceled
	}
	return l.Context.Err()
}

// Value lets a context that is derived from l find inner, and so need no goroutine.
func (l *lazyContext) Value(key any) any {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inner != nil {
		return l.inner.Value(key)
	}
	return l.Context.Value(key)
}

func (l *lazyContext) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = true
	if l.cancel != nil {
		l.cancel()
	}
}
