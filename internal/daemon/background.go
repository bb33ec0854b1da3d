package daemon

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"torpor/internal/machine/wait"
)

// every runs task now, and again after each pause, until the node closes.
func (n *node) every(pause time.Duration, task func(context.Context)) {
	n.spawn(func(ctx context.Context) {
		for ctx.Err() == nil {
			task(ctx)
			_ = wait.Sleep(ctx, pause) // the loop ends with ctx
		}
	})
}

// spawn runs work until the node closes, or until stop is called.
func (n *node) spawn(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	n.onClose(func() error {
		stop()
		return nil
	})
	return stop
}

// serveOrFail runs a server, and ends the node if the server stops by itself.
func (n *node) serveOrFail(serve func() error) {
	if err := serve(); err != nil && !errors.Is(err, http.ErrServerClosed) {
		n.fail(err)
	}
}

func (n *node) fail(err error) {
	select {
	case n.failed <- err:
	default: // the node is ending for another reason
	}
}
