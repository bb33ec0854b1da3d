package cli

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/serve/api"
	"torpor/internal/serve/wire"
)

const goodToken = "good-token"

// stub admits goodToken. A test embeds it and adds the calls that it needs;
// any other call fails as internal.
type stub struct{ api.Backend }

func (stub) Ready() error { return nil }

func (stub) Authenticate(ctx context.Context, token string) (context.Context, access.Grant, error) {
	if token != goodToken {
		return nil, access.Grant{}, fault.New(fault.Unauthorized, "unknown token")
	}
	return ctx, access.Everything, nil
}

func (stub) WhileValid(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}

func (stub) Locate(context.Context, api.Place) (*api.Peer, error) { return nil, nil }

func (stub) Record(_ context.Context, call wire.AuditEntry) (wire.AuditEntry, func(string)) {
	return call, func(string) {}
}

func (stub) Node(context.Context) (wire.Node, error) { return wire.Node{Listen: "127.0.0.1:8080"}, nil }

// shell runs commands against one server.
type shell struct {
	t   *testing.T
	ctx context.Context
	env map[string]string
	// typed is the input of a terminal. Without it there is none.
	typed string
	// stdin, if set, is an input that is no terminal.
	stdin io.Reader
}

func newShell(t *testing.T, b api.Backend) *shell {
	return shellFor(t, api.NewHandler(b, api.Options{}))
}

func shellFor(t *testing.T, h http.Handler) *shell {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return &shell{t: t, ctx: t.Context(), env: map[string]string{
		"TORPOR_API": server.URL, "TORPOR_TOKEN": goodToken, "TORPOR_DATA": t.TempDir(),
	}}
}

func (s *shell) getenv(name string) string { return s.env[name] }

func (s *shell) lookupEnv(name string) (string, bool) {
	value, set := s.env[name]
	return value, set
}

type outcome struct {
	t                    *testing.T
	line, stdout, stderr string
	status               int
}

func (s *shell) run(line string, more ...string) outcome {
	var stdout, stderr strings.Builder
	c := &console{stdin: strings.NewReader(s.typed), stdout: &stdout, stderr: &stderr, lookupEnv: s.lookupEnv, canAsk: s.typed != ""}
	if s.stdin != nil {
		c.stdin = s.stdin
	}
	status := c.run(s.ctx, append(strings.Fields(line), more...))
	return outcome{s.t, line, stdout.String(), stderr.String(), status}
}

func (o outcome) prints(mentions ...string) outcome {
	o.t.Helper()
	if o.status != 0 {
		o.t.Fatalf("%s: exit %d: %s%s", o.line, o.status, o.stdout, o.stderr)
	}
	contains(o.t, o.stdout, mentions...)
	return o
}

func (o outcome) fails(status int, code fault.Code, mentions ...string) outcome {
	o.t.Helper()
	if o.status != status || o.stdout != "" || !strings.HasPrefix(o.stderr, "torpor: "+string(code)+": ") {
		o.t.Errorf("%s: got exit %d, stdout %q, stderr %q; want exit %d and %s", o.line, o.status, o.stdout, o.stderr, status, code)
	}
	contains(o.t, o.stderr, mentions...)
	return o
}

func (o outcome) failsInJSON(status int, code fault.Code, mentions ...string) {
	o.t.Helper()
	failure := decode[wire.ErrorBody](o).Error
	if o.status != status || o.stderr != "" || failure.Code != string(code) {
		o.t.Errorf("%s: got exit %d, stdout %q, stderr %q; want exit %d and %s", o.line, o.status, o.stdout, o.stderr, status, code)
	}
	contains(o.t, failure.Message, mentions...)
}

func decode[T any](o outcome) (value T) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &value); err != nil {
		o.t.Fatalf("%s: %v in %q; stderr: %s", o.line, err, o.stdout, o.stderr)
	}
	return value
}

func contains(t *testing.T, text string, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		if !strings.Contains(text, mention) {
			t.Errorf("%q does not mention %q", text, mention)
		}
	}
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
