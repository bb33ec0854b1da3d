package daemon

import (
	"context"
	"log/slog"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// startTimeout is how long a service manager is kept waiting for a node to serve.
// A node with no quorum waits for the others, which may be next in line to be
// started. Past this it counts as started, so that it neither delays them nor
// is killed for being slow.
const startTimeout = 15 * time.Second

// startAsService is start, and keeps the service manager at $NOTIFY_SOCKET informed, if there is one.
func startAsService(ctx context.Context, opts *options, log *slog.Logger) (*node, error) {
	notify := func(state, status string) {
		if _, err := systemd.SdNotify(false, state+"\nSTATUS="+status); err != nil {
			log.Warn("could not notify the service manager", "error", err)
		}
	}
	told := make(chan struct{})
	slow := time.AfterFunc(startTimeout, func() {
		defer close(told)
		notify(systemd.SdNotifyReady, "Not serving yet: waiting for a quorum of control nodes, or for the store")
	})
	n, err := start(ctx, opts, log)
	if !slow.Stop() {
		<-told // so that the older status does not come last
	}
	if err != nil {
		return nil, err
	}
	notify(systemd.SdNotifyReady, "Serving as "+n.dir.Name)
	n.onClose(func() error {
		notify(systemd.SdNotifyStopping, "Stopping the hosts and saving their data")
		return nil
	})
	return n, nil
}
