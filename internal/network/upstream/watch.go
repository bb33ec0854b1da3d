package upstream

import (
	"context"
	"sync"
	"time"
)

// watchAfter is how late a cancellation may be noticed. Most requests are over sooner, and so never pay for watching.
const watchAfter = 20 * time.Millisecond

// watch closes a connection when the context of its present request ends.
type watch struct {
	close func()

	mu    sync.Mutex
	timer *time.Timer
	ctx   context.Context // nil between requests
	stop  func() bool     // nil until the context is watched
}

func (w *watch) begin(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ctx = ctx
	if w.timer == nil {
		w.timer = time.AfterFunc(watchAfter, w.attach)
	} else {
		w.timer.Reset(watchAfter)
	}
}

// attach starts to watch the context. A late timer may call it during the next
// request, which is harmless: that request is only watched sooner.
func (w *watch) attach() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx != nil && w.stop == nil {
		w.stop = context.AfterFunc(w.ctx, w.close)
	}
}

// end stops watching, and reports false if the context's end has closed the connection.
func (w *watch) end() (live bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	live = w.stop == nil || w.stop()
	w.ctx, w.stop = nil, nil
	return live
}
