package api

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"time"

	"torpor/internal/core/fault"
)

const (
	mediaJSON   = "application/json"
	mediaLines  = "application/x-ndjson"
	mediaBinary = "application/octet-stream"
	mediaTar    = "application/x-tar"
	mediaText   = "text/plain"
)

// untilDone is the default timeout of a call whose time depends on the size of the data.
const untilDone time.Duration = -1

// route is one row of the table from which both the handler and the OpenAPI
// document are made.
type route struct {
	method, path string
	id, summary  string
	inputs       []input
	timeout      time.Duration // the default of ?timeout; zero: the route takes none
	status       int
	media        string // empty: the answer has no body
	csv          bool   // the answer can also be CSV
	result       reflect.Type
	lost         fault.Code // the error code of a forwarded call whose outcome is unknown
	audited      bool
	endsTokens   bool // the call may end its own token, and must still give its answer
	serve        func(context.Context, *exchange) error
}

// none is the input of a route that takes nothing, and the result of one that answers 204.
type none struct{}

// newRoute reads In's tagged fields (see input) from the request and hands them to serve.
func newRoute[In any](pattern, id, summary string, serve func(context.Context, In, *exchange) error) route {
	method, path, _ := strings.Cut(pattern, " ")
	return route{
		method: method, path: path, id: id, summary: summary,
		inputs: inputsOf(reflect.TypeFor[In]()),
		status: http.StatusOK, lost: fault.Unavailable, audited: method != http.MethodGet,
		serve: func(ctx context.Context, x *exchange) error {
			var in In
			if err := x.bind(reflect.ValueOf(&in).Elem()); err != nil {
				return err
			}
			if x.route.audited {
				x.record(ctx)
			}
			return serve(ctx, in, x)
		},
	}
}

// call makes a route that answers with one JSON value.
func call[In, Out any](pattern, id, summary string, fn func(context.Context, In) (Out, error)) route {
	rt := newRoute(pattern, id, summary, func(ctx context.Context, in In, x *exchange) error {
		out, err := fn(ctx, in)
		if err != nil {
			return err
		}
		return writeJSON(x.w, x.route.status, out)
	})
	rt.media, rt.result = mediaJSON, reflect.TypeFor[Out]()
	return rt
}

// action makes a route that answers 204.
func action[In any](pattern, id, summary string, fn func(context.Context, In) error) route {
	return newRoute(pattern, id, summary, func(ctx context.Context, in In, x *exchange) error {
		if err := fn(ctx, in); err != nil {
			return err
		}
		x.w.WriteHeader(x.route.status)
		return nil
	}).answers(http.StatusNoContent)
}

// stream makes a route that answers with one JSON value a line, flushed after each batch.
func stream[In, Item any](pattern, id, summary string, fn func(context.Context, In, func([]Item) error) error) route {
	rt := newRoute(pattern, id, summary, func(ctx context.Context, in In, x *exchange) error {
		return fn(ctx, in, func(batch []Item) error {
			x.start()
			for _, item := range batch {
				if err := x.writeLine(item); err != nil {
					return err
				}
			}
			return x.flush()
		})
	})
	rt.media, rt.result = mediaLines, reflect.TypeFor[Item]()
	return rt
}

func (rt route) answers(status int) route {
	rt.status = status
	return rt
}

// audit overrides the rule that the audit trail records every call but a GET.
func (rt route) audit(on bool) route {
	rt.audited = on
	return rt
}

func (rt route) mayEndOwnToken() route {
	rt.endsTokens = true
	return rt
}

func (rt route) whenLost(code fault.Code) route {
	rt.lost = code
	return rt
}

// sends describes the answer of a route that writes its own. A nil result is not JSON.
func (rt route) sends(media string, result any) route {
	rt.media, rt.result = media, reflect.TypeOf(result)
	return rt
}

// waits lets the caller bound the call with ?timeout, which becomes the
// context's deadline. The backend still gives the answer, since only it knows
// how far the work got.
func (rt route) waits(byDefault time.Duration) route {
	rt.timeout = byDefault
	return rt
}

// posted is the input of a route that takes only a JSON body.
type posted[T any] struct {
	Request T `body:"json"`
}

// These add the path of an app or a host to posted. Work on a host can also be detached.
type (
	postedToApp[T any] struct {
		appPath
		posted[T]
	}
	postedToHost[T any] struct {
		hostPath
		posted[T]
	}
	postedWork[T any] struct {
		hostWork
		posted[T]
	}
)
