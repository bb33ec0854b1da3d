package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
)

func newClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Reply is a whole HTTP response, or the error that came instead.
type Reply struct {
	Status          int
	Header, Trailer http.Header
	Body            string
	Err             error
}

func (r Reply) String() string {
	if r.Err != nil {
		return r.Err.Error()
	}
	return fmt.Sprintf("%d %s %q", r.Status, r.Header.Get("Torpor-Reason"), r.Body)
}

// Is ends the test unless the reply has status.
func (r Reply) Is(t testing.TB, status int) Reply {
	t.Helper()
	if r.Err != nil || r.Status != status {
		t.Fatalf("got %v, want status %d", r, status)
	}
	return r
}

// Refused ends the test unless the reply is the edge's 503 with reason.
func (r Reply) Refused(t testing.TB, reason string) Reply {
	t.Helper()
	r.Is(t, http.StatusServiceUnavailable)
	Equal(t, "Torpor-Reason", r.Header.Get("Torpor-Reason"), reason)
	Equal(t, "Cache-Control", r.Header.Get("Cache-Control"), "no-store")
	if seconds, err := strconv.Atoi(r.Header.Get("Retry-After")); err != nil || seconds < 1 {
		t.Fatalf("Retry-After is %q, want a number of seconds", r.Header.Get("Retry-After"))
	}
	return r
}

// Request is a request to the edge for host.
func (n *Node) Request(method, host, path, body string) *http.Request {
	req := newRequest(method, "http://"+n.Edge+path, body)
	req.Host = host
	return req
}

// APIRequest is a request to the API, with the admin token.
func (n *Node) APIRequest(method, path, body string) *http.Request {
	req := newRequest(method, "http://"+n.API+path, body)
	req.Header.Set("Authorization", "Bearer "+n.Token)
	req.Header.Set("Content-Type", "application/json")
	return req
}

func newRequest(method, url, body string) *http.Request {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		panic(err) // a mistake in the test's own text
	}
	return req
}

// Do sends req and reads the whole reply. Any goroutine may call it.
func (n *Node) Do(req *http.Request) Reply { return Fetch(n.client, req) }

// Fetch is Do with the caller's own client.
func Fetch(client *http.Client, req *http.Request) Reply {
	ctx, cancel := context.WithTimeout(req.Context(), Timeout)
	defer cancel()
	resp, err := client.Do(req.WithContext(ctx))
	if err != nil {
		return Reply{Err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return Reply{Status: resp.StatusCode, Header: resp.Header, Trailer: resp.Trailer, Body: string(body), Err: err}
}

// Stream sends req, expects 200, and returns the body as it arrives.
func (n *Node) Stream(req *http.Request) io.ReadCloser {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(req.Context(), Timeout)
	n.t.Cleanup(cancel)
	resp, err := n.client.Do(req.WithContext(ctx))
	Must(n.t, err)
	Equal(n.t, "the stream's status", resp.StatusCode, http.StatusOK)
	return resp.Body
}

// Get asks the edge for a page of host.
func (n *Node) Get(host, path string) Reply { return n.Do(n.Request(http.MethodGet, host, path, "")) }

// Post sends body through the edge to host.
func (n *Node) Post(host, path, body string) Reply {
	return n.Do(n.Request(http.MethodPost, host, path, body))
}

// Call asks the API.
func (n *Node) Call(method, path, body string) Reply { return n.Do(n.APIRequest(method, path, body)) }

// Host is the API's report on a host.
func (n *Node) Host(name string) wire.Host {
	n.t.Helper()
	return Decode[wire.Host](n.t, n.Call(http.MethodGet, "/v1/hosts/"+name, "").Is(n.t, http.StatusOK).Body)
}

// AwaitHost waits until the report on a host satisfies condition, and returns it.
func (n *Node) AwaitHost(name, what string, condition func(wire.Host) bool) wire.Host {
	n.t.Helper()
	var host wire.Host
	if !eventually(func() bool { host = n.Host(name); return condition(host) }) {
		n.t.Fatalf("waited %s for %s to be %s; it is %+v", Timeout, name, what, host)
	}
	return host
}

// AwaitState waits until a host is in state.
func (n *Node) AwaitState(name, state string) wire.Host {
	n.t.Helper()
	return n.AwaitHost(name, state, func(h wire.Host) bool { return h.State == state })
}

// AwaitWaiting waits until count requests are held for a host.
func (n *Node) AwaitWaiting(name string, count int) {
	n.t.Helper()
	n.AwaitHost(name, fmt.Sprintf("holding %d requests", count), func(h wire.Host) bool { return h.Waiting == count })
}

// Metric sums every series of a Prometheus metric, or returns one series if name
// includes its labels. The test ends if the node has no such metric.
func (n *Node) Metric(name string) float64 {
	n.t.Helper()
	sum, found := 0.0, false
	for line := range strings.Lines(n.Call(http.MethodGet, "/metrics", "").Is(n.t, http.StatusOK).Body) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			Must(n.t, err)
			sum, found = sum+value, true
		}
	}
	if !found {
		n.t.Fatalf("the node has no metric %s", name)
	}
	return sum
}

// Crash has a host's test app die, and waits until a new process is awake.
func (n *Node) Crash(host string) {
	n.t.Helper()
	before := n.Host(host).PID
	n.Post(host, "/crash", "")
	n.AwaitHost(host, "a new process", func(h wire.Host) bool { return h.State == "awake" && h.PID != before && h.PID != 0 })
}
