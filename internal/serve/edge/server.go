// Package edge is the listener for clients. It finds a request's host, waits
// for admission, and streams between the client and the app.
package edge

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/internal/network/admission"
	"torpor/internal/serve/clientconn"
	"torpor/internal/serve/edge/accesslog"
	"torpor/internal/serve/edge/static"
)

// The defaults for Options that are left at zero.
const (
	DefaultMaxHeaderBytes = 64 << 10
	DefaultHeaderTimeout  = 30 * time.Second
	DefaultStallTimeout   = time.Minute
)

// idleTimeout outlasts that of common load balancers, so that they close first.
const idleTimeout = 11 * time.Minute

// Hosts admits requests. Admit fails with admission.ErrUnknownHost, admission.ErrQuiet, admission.ErrDenied, a
// *admission.StaticFile, a *admission.Refusal or the error of ctx. It is called again, with the same Request,
// if the app could not be reached.
type Hosts interface {
	Admit(ctx context.Context, req admission.Request) (*admission.Ticket, error)
}

// Options configure a Server. The zero value works.
type Options struct {
	// Ingress is set for the server that takes requests from other nodes' edges.
	Ingress        bool
	TrustedProxies []netip.Prefix
	HTTPS          HTTPS
	Pages          Pages
	// Meter is nil on an ingress, since the edge that has the client counts.
	Meter Meter
	// AccessLog is nil on an ingress, and wherever requests are not logged.
	AccessLog      *accesslog.Log
	MaxHeaderBytes int
	HeaderTimeout  time.Duration
	// StallTimeout is how long a client may keep a body from making progress.
	StallTimeout time.Duration
	Log          *slog.Logger
	Metrics      prometheus.Registerer
}

// Server speaks HTTP/1.1 and HTTP/2, the latter without TLS only with prior knowledge.
type Server struct {
	hosts          Hosts
	ingress        bool
	trusted        []netip.Prefix
	https          HTTPS
	pages          Pages
	meter          Meter
	accessLog      *accesslog.Log
	files          *static.Server
	maxHeaderBytes int
	stallTimeout   time.Duration
	log            *boundedLog
	metrics        *metrics
	http           *http.Server
	headers        clientconn.HeaderLimits
	cancel         context.CancelFunc
}

// NewServer returns a server that is not yet listening.
func NewServer(hosts Hosts, opts Options) *Server {
	base, cancel := context.WithCancel(context.Background())
	s := &Server{
		hosts:          hosts,
		ingress:        opts.Ingress,
		trusted:        opts.TrustedProxies,
		https:          opts.HTTPS,
		pages:          opts.Pages,
		meter:          opts.Meter,
		accessLog:      opts.AccessLog,
		files:          static.NewServer(),
		maxHeaderBytes: cmp.Or(opts.MaxHeaderBytes, DefaultMaxHeaderBytes),
		stallTimeout:   cmp.Or(opts.StallTimeout, DefaultStallTimeout),
		log:            &boundedLog{log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler))},
		metrics:        newMetrics(opts.Metrics),
		cancel:         cancel,
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	s.http = &http.Server{
		Handler:   http.HandlerFunc(s.handle),
		Protocols: &protocols,
		// The handler checks a header's size, since only it can for HTTP/2. This larger
		// limit ends a header that never reaches the handler.
		MaxHeaderBytes:    2 * s.maxHeaderBytes,
		ReadHeaderTimeout: cmp.Or(opts.HeaderTimeout, DefaultHeaderTimeout),
		IdleTimeout:       idleTimeout,
		ErrorLog:          ConnectionLog(s.log.log, s.metrics.failedHandshakes.Inc),
		BaseContext:       func(net.Listener) context.Context { return base },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, slotKey{}, clientconn.SlotOf(c))
		},
		HTTP2: &http.HTTP2Config{WriteByteTimeout: s.stallTimeout},
	}
	s.headers = clientconn.LimitHeaders(s.http, func(_ int, text string) (string, string) { return plainText, text + "\n" })
	return s
}

// slotKey finds a request's *clientconn.Slot in its context.
type slotKey struct{}

// Serve accepts clients, on any number of listeners, each of which comes from a clientconn.Pool.
// It returns nil after Shutdown or Close.
func (s *Server) Serve(l net.Listener) error {
	if !s.ingress {
		l = s.headers.On(l)
	}
	if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown stops accepting, and waits for requests in flight until ctx ends.
// Upgraded connections are not waited for: a drain or Close ends them.
func (s *Server) Shutdown(ctx context.Context) error { return s.http.Shutdown(ctx) }

// Close ends every connection at once, upgraded ones included.
func (s *Server) Close() error {
	defer s.cancel()
	return s.http.Close()
}
