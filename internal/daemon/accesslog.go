package daemon

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"torpor/internal/serve/cli"
	"torpor/internal/serve/edge/accesslog"
)

// lastLines is how long a shutdown waits for the access log's file.
const lastLines = 5 * time.Second

// openAccessLog comes early in the start, so that the log closes after the edge.
func (n *node) openAccessLog(context.Context) (err error) {
	opts := n.opts.accessLog
	if opts.Path == "" {
		return nil
	}
	opts.Log, opts.Metrics = n.log, n.metrics
	n.accessLog, err = accesslog.Open(opts)
	if err != nil {
		return cli.Usagef("--access-log: %w", err)
	}
	n.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), lastLines)
		defer cancel()
		n.accessLog.Close(ctx)
		return nil
	})
	if opts.Path == accesslog.Stdout {
		return nil
	}
	// A postrotate script usually sends one of these, and the first would otherwise end the node.
	rotated := make(chan os.Signal, 1)
	signal.Notify(rotated, syscall.SIGHUP, syscall.SIGUSR1)
	n.spawn(func(ctx context.Context) {
		for {
			select {
			case <-rotated:
				n.accessLog.Reopen()
			case <-ctx.Done():
				return
			}
		}
	})
	return nil
}
