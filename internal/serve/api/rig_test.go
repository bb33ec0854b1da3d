package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

const goodToken = "good-token"

// stub admits goodToken. A test embeds it and adds the calls that it needs;
// any other call panics, which the handler answers with 500.
type stub struct{ Backend }

func (stub) Ready() error   { return nil }
func (stub) CanWork() error { return nil }

func (stub) Authenticate(ctx context.Context, token string) (context.Context, access.Grant, error) {
	if token != goodToken {
		return nil, access.Grant{}, errors.New("unknown token")
	}
	return ctx, access.Everything, nil
}

func (stub) WhileValid(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}

func (stub) Locate(context.Context, Place) (*Peer, error) { return nil, nil }

func (stub) Record(_ context.Context, call wire.AuditEntry) (wire.AuditEntry, func(string)) {
	return call, func(string) {}
}

// waker answers Wake with a function.
type waker struct {
	stub
	wake func(ctx context.Context, name string) error
}

func (w waker) Wake(ctx context.Context, name string, _ bool) (wire.Host, error) {
	return wire.Host{Name: name}, w.wake(ctx, name)
}

type node struct {
	*httptest.Server
	t *testing.T
}

func serve(t *testing.T, b Backend, opts Options) node { return listen(t, NewHandler(b, opts)) }

func listen(t *testing.T, h http.Handler) node {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	server.Client().Timeout = time.Minute
	return node{server, t}
}

type answer struct {
	*http.Response
	t    *testing.T
	body string
}

// send makes a call such as "GET /v1/node" with the good token. Headers are
// pairs of name and value.
func (n node) send(call, body string, headers ...string) *http.Response {
	n.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	req, err := http.NewRequestWithContext(n.t.Context(), method, n.URL+path, strings.NewReader(body))
	must(n.t, err)
	req.Header.Set("Authorization", "Bearer "+goodToken)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := n.Client().Do(req)
	must(n.t, err)
	return resp
}

func (n node) do(call, body string, headers ...string) answer {
	n.t.Helper()
	resp := n.send(call, body, headers...)
	text, err := io.ReadAll(resp.Body)
	must(n.t, errors.Join(err, resp.Body.Close()))
	return answer{resp, n.t, string(text)}
}

func (a answer) is(status int) answer {
	a.t.Helper()
	if a.StatusCode != status {
		a.t.Fatalf("%s %s: got %d %s, want %d", a.Request.Method, a.Request.URL, a.StatusCode, a.body, status)
	}
	return a
}

func (a answer) fails(status int, code, mention string) answer {
	a.t.Helper()
	var body wire.ErrorBody
	must(a.t, json.Unmarshal([]byte(a.is(status).body), &body))
	equal(a.t, a.Header.Get("Content-Type"), mediaJSON)
	if body.Error.Code != code || !strings.Contains(body.Error.Message, mention) {
		a.t.Errorf("%s: got %s, want code %s and a mention of %q", a.Request.URL, a.body, code, mention)
	}
	return a
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
