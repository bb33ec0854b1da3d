package daemon

import (
	"context"
	"sync"
	"time"
)

const (
	tidyEvery = time.Minute
	// uploadGrace keeps a build that has been uploaded but not yet deployed.
	uploadGrace = time.Hour
)

// tidy starts the removal of expired data, and of builds that no app names.
func (n *node) tidy(context.Context) error {
	n.every(tidyEvery, func(ctx context.Context) {
		if err := n.keeper.Expire(ctx); err != nil && ctx.Err() == nil {
			n.log.Warn("could not remove expired data", "error", err)
		}
		deployed := func(id string) bool {
			_, ok := n.cluster.State().Build(id)
			return ok
		}
		if _, err := n.builds.Sweep(deployed, time.Now().Add(-uploadGrace)); err != nil {
			n.log.Warn("could not remove unused builds", "error", err)
		}
	})
	return nil
}

// every runs chore now, and again after each pause, until the node closes.
func (n *node) every(pause time.Duration, chore func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			chore(ctx)
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	})
	n.onClose(func() error {
		stop()
		running.Wait()
		return nil
	})
}
