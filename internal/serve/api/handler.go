// Package api serves a node's HTTP API and the OpenAPI document that describes it.
package api

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"runtime/debug"
	"slices"
	"strings"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
)

// DefaultMaxBody is the default limit on a JSON request body, in bytes.
const DefaultMaxBody = 1 << 20

// Options configure the handler. The zero value works.
type Options struct {
	// Metrics serves /metrics. Without it there is no such route.
	Metrics http.Handler
	// MaxBody limits JSON request bodies. The Backend limits build archives.
	MaxBody int64
	Log     *slog.Logger
	// Forwarded makes the handler for the cluster port, whose callers are other
	// nodes. Only that handler trusts the headers of a forwarded call.
	Forwarded bool
}

type server struct {
	backend  Backend
	opts     Options
	mux      *http.ServeMux
	document document
}

// NewHandler returns the handler for a node's API port, or with
// Options.Forwarded, for its cluster port.
func NewHandler(b Backend, opts Options) http.Handler {
	opts.MaxBody = cmp.Or(opts.MaxBody, DefaultMaxBody)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	s := &server{backend: b, opts: opts, mux: http.NewServeMux()}

	routes := slices.Concat(s.nodeRoutes(), appRoutes(b), hostRoutes(b), dataRoutes(b), clusterRoutes(b),
		accessRoutes(b), rolloutRoutes(b), maintenanceRoutes(b), certificateRoutes(b), overviewRoutes(b), usageRoutes(b))
	s.document = describe(routes)
	byPath := map[string]map[string]endpoint{}
	for _, rt := range routes {
		if byPath[rt.path] == nil {
			byPath[rt.path] = map[string]endpoint{}
		}
		byPath[rt.path][rt.method] = rt
	}
	// The mux matches paths only, because its own refusals are not JSON.
	for pattern, methods := range byPath {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.dispatch(w, r, methods) })
	}
	s.mux.HandleFunc("/", s.unknownRoute)
	return commonHandler(s.answer)
}

// commonHandler adds the headers and the connection handling that every answer of the API needs.
type commonHandler http.HandlerFunc

func (answer commonHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if mayGoUnread(r) {
		// To keep the connection, the server would first wait for a body that may never end.
		w.Header().Set("Connection", "close")
	}
	answer(w, r)
	if r.ContentLength != 0 {
		linger(w)
	}
}

func (s *server) answer(w http.ResponseWriter, r *http.Request) {
	if needsToken(r.URL.Path) {
		ctx, err := s.authenticate(r)
		if err != nil {
			s.fail(w, r, err)
			return
		}
		r = r.WithContext(ctx)
	}
	// The mux would redirect such a path, perhaps to a different resource.
	if p := r.URL.EscapedPath(); p != path.Clean("/"+p) {
		s.unknownRoute(w, r)
		return
	}
	s.mux.ServeHTTP(w, r)
}

func needsToken(path string) bool { return path == "/v1" || strings.HasPrefix(path, "/v1/") }

type grantKey struct{}

// grantOf returns the zero grant, which may do nothing, for a call with no token.
func grantOf(ctx context.Context) access.Grant {
	grant, _ := ctx.Value(grantKey{}).(access.Grant)
	return grant
}

// authenticate returns the context for a call, which carries the grant of its token.
func (s *server) authenticate(r *http.Request) (context.Context, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return nil, fault.New(fault.Unauthorized, "this call needs the header \"Authorization: Bearer TOKEN\"; the admin token is in admin.token in the node's data folder")
	}
	// A node that is not ready may not know its tokens yet, and must not call a good one wrong.
	if err := s.ready(); err != nil {
		return nil, err
	}
	ctx, grant, err := s.backend.Authenticate(r.Context(), token)
	if fault.CodeOf(err) == fault.Internal {
		return nil, fault.New(fault.Unauthorized, "%w", err)
	} else if err != nil {
		return nil, err
	}
	return context.WithValue(ctx, grantKey{}, grant), nil
}

func (s *server) ready() error { return notReady(s.backend.Ready()) }

func notReady(err error) error {
	if err == nil || fault.CodeOf(err) == fault.NoQuorum {
		return err
	}
	return fault.New(fault.Unavailable, "the node is not ready: %w", err)
}

func (s *server) unknownRoute(w http.ResponseWriter, r *http.Request) {
	s.fail(w, r, fault.New(fault.NotFound, "there is no route %q; GET /v1/openapi.json lists them, and apps are served on the node's --listen port", r.URL.EscapedPath()))
}

func (s *server) dispatch(w http.ResponseWriter, r *http.Request, methods map[string]endpoint) {
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	rt, ok := methods[method]
	if !ok {
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		w.Header().Set("Allow", allowed)
		s.fail(w, r, fault.New(fault.MethodNotAllowed, "%q takes %s, not %s", r.URL.EscapedPath(), allowed, r.Method))
		return
	}
	x := &exchange{w: w, r: r, route: rt, maxBody: s.opts.MaxBody}
	err := s.serve(x)
	switch {
	case err == nil:
	case x.started && (!x.sendsLines() || x.relayed && x.lapse() == nil):
		// Only a stream of lines has a place for an error, and a clean end would look
		// like success. An answer that another node cut is cut for the caller too.
		s.opts.Log.Warn("answer cut short", "path", r.URL.EscapedPath(), "error", err.Error())
		panic(http.ErrAbortHandler)
	case x.started:
		// The status has been sent, so the error is the stream's last line.
		_, body := s.explain(r, err)
		_ = x.writeLine(body) // it fails only if the caller has gone
	default:
		s.fail(w, r, err)
	}
	if x.afterAnswer != nil {
		x.afterAnswer()
	}
}

func (s *server) serve(x *exchange) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.opts.Log.Error("API call panicked", "route", x.route.id, "panic", fmt.Sprint(p), "stack", string(debug.Stack()))
			err = fault.New(fault.Internal, "the node hit a bug while serving this call; its log has the details")
		}
	}()
	ctx := x.r.Context()
	if needsToken(x.route.path) {
		if err := grantOf(ctx).May(x.route.action); err != nil {
			return err
		}
	}
	timeout, err := x.readQuery()
	if err != nil {
		return err
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if !needsToken(x.route.path) {
		return x.route.serve(ctx, x)
	}
	return s.serveWhileValid(ctx, x)
}
