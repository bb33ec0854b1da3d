package edge

import (
	"bufio"
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"torpor/internal/network/admission"
	"torpor/internal/network/upstream"
	"torpor/internal/serve/clientconn"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	timeout  = 30 * time.Second
	hostName = "app.test"
)

type dialer = func(context.Context) (net.Conn, error)

// rig is an edge with one host, whose queue starts open.
type rig struct {
	t        testing.TB
	addr     string
	queue    *admission.Queue
	target   admission.Target
	server   *Server
	registry *prometheus.Registry
	admits   atomic.Int32
}

func (g *rig) Admit(ctx context.Context, req admission.Request) (*admission.Ticket, error) {
	g.admits.Add(1)
	switch {
	case req.Host != hostName:
		return nil, admission.ErrUnknownHost
	case req.Path == "/quiet":
		return nil, admission.ErrQuiet
	}
	return g.queue.Enter(ctx, req.Arrived)
}

func newRig(t testing.TB, app http.HandlerFunc) *rig {
	return newRigWith(t, serveApp(t, app), Options{}, admission.Limits{})
}

func newRigWith(t testing.TB, dial dialer, opts Options, limits admission.Limits) *rig {
	return newRigOn(t, clientconn.NewPool(math.MaxInt), dial, opts, limits)
}

func newRigOn(t testing.TB, connections *clientconn.Pool, dial dialer, opts Options, limits admission.Limits) *rig {
	l, pool := listen(t), upstream.NewPool(dial)
	g := &rig{t: t, addr: l.Addr().String(), queue: admission.NewLimiter(limits).NewQueue(nil)}
	g.registry = prometheus.NewRegistry()
	opts.Metrics = g.registry
	g.target, g.server = admission.Target{Build: "b1", Transport: pool}, NewServer(g, opts)
	g.queue.Open(g.target)
	served := make(chan error)
	go func() { served <- g.server.Serve(connections.On(l)) }()
	t.Cleanup(func() {
		check(t, g.server.Close())
		check(t, <-served)
		pool.Close()
	})
	return g
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func dialTo(addr net.Addr) dialer {
	return func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, addr.Network(), addr.String())
	}
}

func serveApp(t testing.TB, app http.HandlerFunc) dialer {
	server := httptest.NewServer(app)
	t.Cleanup(server.Close)
	return dialTo(server.Listener.Addr())
}

// scripted answers with exactly these bytes and hangs up.
func scripted(response string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if c, _, err := http.NewResponseController(w).Hijack(); err == nil {
			say(c, response)
			_ = c.Close()
		}
	}
}

// say is for an app, whose failure to write shows at the client.
func say(w io.Writer, text string) {
	_, _ = io.WriteString(w, text)
	if flusher, ok := w.(http.Flusher); ok {
		flusher.Flush()
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func (g *rig) awaitNoHandlers() {
	g.t.Helper()
	eventually(g.t, "every handler returned", func() bool { return g.metric("torpor_edge_requests_in_flight") == 0 })
}

// metric sums the series of a counter or a gauge.
func (g *rig) metric(name string) (sum float64) {
	families, err := g.registry.Gather()
	check(g.t, err)
	for _, family := range families {
		if family.GetName() == name {
			for _, m := range family.GetMetric() {
				sum += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
			return sum
		}
	}
	g.t.Fatalf("there is no metric %s", name)
	return 0
}

func newClient(t testing.TB, major int) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(major == 1)
	protocols.SetUnencryptedHTTP2(major == 2)
	transport := &http.Transport{Protocols: &protocols, DisableCompression: true, ExpectContinueTimeout: timeout}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: timeout}
}

func overBothProtocols(t *testing.T, test func(*testing.T, *http.Client)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, newClient(t, 1)) })
	t.Run("HTTP2", func(t *testing.T) { test(t, newClient(t, 2)) })
}

func (g *rig) request(method, path string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(g.t.Context(), method, "http://"+g.addr+path, body)
	check(g.t, err)
	req.Host = hostName
	return req
}

// reply is a response whose body is closed when the test ends.
type reply struct {
	*http.Response
	t testing.TB
}

func (g *rig) do(client *http.Client, req *http.Request) reply {
	g.t.Helper()
	res, err := client.Do(req)
	check(g.t, err)
	g.t.Cleanup(func() { _ = res.Body.Close() })
	return reply{res, g.t}
}

func (g *rig) get(client *http.Client, path string) reply {
	g.t.Helper()
	return g.do(client, g.request(http.MethodGet, path, nil))
}

func (r reply) text() string {
	r.t.Helper()
	text, err := io.ReadAll(r.Body)
	check(r.t, err)
	return string(text)
}

func expect(t testing.TB, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r, got)
	check(t, err)
	equal(t, "bytes", string(got), want)
}

// wire is a client that spells its own requests.
type wire struct {
	*bufio.Reader
	t    testing.TB
	conn *net.TCPConn
}

func (g *rig) send(text string) wire {
	c, err := net.Dial("tcp", g.addr)
	check(g.t, err)
	g.t.Cleanup(func() { _ = c.Close() })
	check(g.t, c.SetDeadline(time.Now().Add(timeout)))
	w := wire{bufio.NewReader(c), g.t, c.(*net.TCPConn)}
	w.send(text)
	return w
}

func (w wire) send(text string) {
	_, err := io.WriteString(w.conn, text)
	check(w.t, err)
}

func (w wire) reply() reply {
	w.t.Helper()
	res, err := http.ReadResponse(w.Reader, nil) //nolint:bodyclose // it ends with the connection
	check(w.t, err)
	return reply{res, w.t}
}

func head(line string, fields ...string) string {
	text := line + " HTTP/1.1\r\nHost: " + hostName + "\r\n"
	for _, field := range fields {
		text += field + "\r\n"
	}
	return text + "\r\n"
}
