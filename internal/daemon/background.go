package daemon

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// every runs chore now, and again after each pause, until the node closes.
func (n *node) every(pause time.Duration, chore func(context.Context)) {
	n.spawn(func(ctx context.Context) {
		for ctx.Err() == nil {
			chore(ctx)
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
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

func (n *node) keep(serve func() error) {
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
