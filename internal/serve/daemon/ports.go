package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"torpor/internal/core/fault"
	"torpor/internal/serve/api"
	"torpor/internal/serve/edge"
)

// lastAnswers is how long a shutdown lets answers that are on their way out finish.
const lastAnswers = 2 * time.Second

func (n *node) openPorts(context.Context) (err error) {
	if n.edgePort, err = n.listen("listen", n.opts.listen); err != nil {
		return err
	}
	n.apiPort, err = n.listen("api", n.opts.api)
	return err
}

func (n *node) listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fault.New(fault.Taken, "--%s %s: address already in use; stop what listens there, or choose another port", flag, address)
	}
	if err != nil {
		return nil, fault.New(fault.Invalid, "--%s %s: %w", flag, address, err)
	}
	n.onClose(func() error {
		_ = listener.Close() // its server has usually closed it
		return nil
	})
	return listener, nil
}

func (n *node) serve(context.Context) error {
	proxy := edge.NewServer(n.tree.Hosts, edge.Options{
		TrustedProxies: n.opts.trustedProxies, MaxHeaderBytes: int(n.opts.maxHeader), HeaderTimeout: n.opts.headerTimeout,
		Log: n.log, Metrics: n.metrics,
	})
	calls, endCalls := context.WithCancel(context.Background())
	control := &http.Server{
		Handler: api.NewHandler(n.service, api.Options{
			Metrics: promhttp.HandlerFor(n.metrics, promhttp.HandlerOpts{}), MaxBody: n.opts.maxAPIBody, Log: n.log,
		}),
		BaseContext:       func(net.Listener) context.Context { return calls },
		ReadHeaderTimeout: n.opts.headerTimeout, MaxHeaderBytes: int(n.opts.maxHeader), IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
	}
	go n.keep(func() error { return proxy.Serve(n.edgePort) })
	go n.keep(func() error { return control.Serve(n.apiPort) })
	// The ports stay open while the hosts drain, to say that the node is going.
	n.onClose(func() error {
		n.service.Close()
		err := n.tree.Stop(context.Background())
		endCalls()
		ctx, cancel := context.WithTimeout(context.Background(), lastAnswers)
		defer cancel()
		if errors.Join(proxy.Shutdown(ctx), control.Shutdown(ctx)) != nil {
			_, _ = proxy.Close(), control.Close() // only stalled clients are left
		}
		return err
	})
	return nil
}

func (n *node) keep(serve func() error) {
	if err := serve(); err != nil && !errors.Is(err, http.ErrServerClosed) {
		n.failed <- err
	}
}
