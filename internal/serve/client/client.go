// Package client calls a node's HTTP API. Its errors keep the node's fault code.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

const (
	readTimeout = 30 * time.Second
	// grace is how long after a call's timeout the node's own, more precise, error may still arrive.
	grace        = 5 * time.Second
	maxErrorBody = 1 << 20
	mediaLines   = "application/x-ndjson"
)

// Client is safe for concurrent use.
type Client struct {
	base, token string
	transport   *http.Transport
}

// New returns a client for the node at baseURL, such as http://127.0.0.1:7070.
// Nil roots verify an https node with the system's certificates.
func New(baseURL, token string, roots *x509.CertPool) *Client {
	return &Client{base: strings.TrimRight(baseURL, "/"), token: token, transport: &http.Transport{
		Proxy:                 proxyUnlessLoopback(http.ProxyFromEnvironment),
		DialContext:           (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:       &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:   10 * time.Second,
		ExpectContinueTimeout: time.Second,
		IdleConnTimeout:       30 * time.Second,
		MaxIdleConnsPerHost:   16,
	}}
}

// Close releases idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// IsLoopback reports whether a hostname or IP address, without a port, is this machine's loopback.
func IsLoopback(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().IsLoopback()
	}
	return strings.EqualFold(host, "localhost")
}

type proxyFunc = func(*http.Request) (*url.URL, error)

func proxyUnlessLoopback(next proxyFunc) proxyFunc {
	return func(r *http.Request) (*url.URL, error) {
		if IsLoopback(r.URL.Hostname()) {
			return nil, nil
		}
		return next(r)
	}
}

// Wait says how a call waits for its result.
type Wait struct {
	// Detach returns once the work is accepted.
	Detach bool
	// Timeout is how long the node waits. Zero is the route's default.
	Timeout time.Duration
}

type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         io.Reader
	unbounded    bool // the route has no default timeout
}

func post(path string) request { return request{method: http.MethodPost, path: path} }

// withoutDefaultTimeout marks a call whose time depends on the size of the data, and so has no default timeout.
func (r request) withoutDefaultTimeout() request {
	r.unbounded = true
	return r
}

// wait asks the node to wait as w says, and returns a context that outlasts that.
func (r *request) wait(ctx context.Context, w Wait) (context.Context, context.CancelFunc) {
	if r.query == nil {
		r.query = url.Values{}
	}
	setFlag(r.query, "detach", w.Detach)
	if w.Timeout != 0 {
		r.query.Set("timeout", w.Timeout.String())
	} else if r.unbounded {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, time.Now().Add(cmp.Or(w.Timeout, wire.DefaultTimeout)).Add(grace))
}

func get[Out any](ctx context.Context, c *Client, path string, query url.Values) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return exchange[Out](ctx, c, request{method: http.MethodGet, path: path, query: query})
}

// change makes a call that waits. A nil body sends none.
func change[Out any](ctx context.Context, c *Client, req request, body any, wait Wait) (Out, error) {
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			var zero Out
			return zero, err
		}
		req.body = bytes.NewReader(encoded)
	}
	ctx, cancel := req.wait(ctx, wait)
	defer cancel()
	return exchange[Out](ctx, c, req)
}

func (c *Client) remove(ctx context.Context, path string, query url.Values, timeout time.Duration) error {
	_, err := change[struct{}](ctx, c, request{method: http.MethodDelete, path: path, query: query}, nil, Wait{Timeout: timeout})
	return err
}

func exchange[Out any](ctx context.Context, c *Client, req request) (Out, error) {
	var out Out
	resp, err := c.send(ctx, req)
	if err != nil {
		return out, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusNoContent {
		return out, nil
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return out, c.noAnswerError(err)
	}
	if json.Unmarshal(body, &out) != nil {
		return out, c.notAPIError(resp)
	}
	return out, nil
}

// send returns the response of a call that succeeded.
func (c *Client) send(ctx context.Context, req request) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, req.method, c.base+req.path, req.body)
	if err != nil {
		return nil, fault.New(fault.Invalid, "%q is not a node's URL, such as http://127.0.0.1:7070", c.base)
	}
	r.URL.RawQuery = req.query.Encode()
	r.Header.Set("Authorization", "Bearer "+c.token)
	if req.body != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	maps.Copy(r.Header, req.header)
	// A node never redirects, and the token must not follow a redirect from anything else.
	resp, err := c.transport.RoundTrip(r)
	if err != nil {
		return nil, c.noAnswerError(err)
	}
	if resp.StatusCode/100 == 2 {
		return resp, nil
	}
	defer func() { _ = resp.Body.Close() }()
	var body wire.ErrorBody
	if json.NewDecoder(io.LimitReader(resp.Body, maxErrorBody)).Decode(&body) != nil || body.Error.Code == "" {
		return nil, c.notAPIError(resp)
	}
	return nil, refusal(body.Error)
}

// segment escapes a name for a path, in which "." and ".." would mean this folder and its parent.
func segment(name string) string {
	if name == "." || name == ".." {
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(name)
}

func setFlag(query url.Values, name string, on bool) {
	if on {
		query.Set(name, "true")
	}
}

func setText(query url.Values, name, value string) {
	if value != "" {
		query.Set(name, value)
	}
}
