package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

func longVerb(name, verb string) request { return hostVerb(name, verb).withoutDefaultTimeout() }

// Evict stops a host and keeps its data only in the store.
func (c *Client) Evict(ctx context.Context, name string, wait Wait) (wire.Host, error) {
	return change[wire.Host](ctx, c, longVerb(name, "evict"), nil, wait)
}

// Points lists a host's newest limit points, or all of them if limit is zero.
func (c *Client) Points(ctx context.Context, name, incarnation string, limit int) ([]wire.Point, error) {
	// The node asks its store, which may take longer than a read of its own state.
	ctx, cancel := context.WithTimeout(ctx, wire.DefaultTimeout)
	defer cancel()
	query := url.Values{"limit": {strconv.Itoa(limit)}}
	setText(query, "incarnation", incarnation)
	list, err := exchange[wire.PointList](ctx, c, request{method: http.MethodGet, path: hostPath(name) + "/points", query: query})
	return list.Points, err
}

// Restore takes a host's data back to a point, or makes a new host from one.
func (c *Client) Restore(ctx context.Context, name, incarnation string, req wire.Restore, wait Wait) (wire.Restored, error) {
	call := longVerb(name, "restore")
	call.query = url.Values{}
	setText(call.query, "incarnation", incarnation)
	return change[wire.Restored](ctx, c, call, req, wait)
}

// Verify restores a host's newest point on the node, and checks it.
func (c *Client) Verify(ctx context.Context, name string) (wire.Verification, error) {
	return change[wire.Verification](ctx, c, longVerb(name, "verify"), nil, Wait{})
}

// Import creates a host with the files of a tar or a gzipped tar.
func (c *Client) Import(ctx context.Context, host wire.CreateHost, idempotencyKey string, archive io.Reader, timeout time.Duration) (wire.Host, error) {
	req := uploadRequest(http.MethodPost, hostPath(host.Name)+"/import", archive).withoutDefaultTimeout()
	req.query = url.Values{"app": {host.App}}
	setText(req.query, "region", host.Region)
	setText(req.query, "node", host.Node)
	if !host.IsBare() {
		description, err := json.Marshal(host)
		if err != nil {
			return wire.Host{}, err
		}
		req.body = io.MultiReader(bytes.NewReader(append(description, '\n')), archive)
		setFlag(req.query, "described", true)
	}
	if idempotencyKey != "" {
		req.header.Set("Idempotency-Key", idempotencyKey)
	}
	return change[wire.Host](ctx, c, req, nil, Wait{Timeout: timeout})
}

// Export is a tar that is on its way. Reading it ends in io.EOF only if it is whole.
type Export struct {
	io.ReadCloser
	Point string
	Time  time.Time
	// Bytes is the size of the files. The tar is larger.
	Bytes int64
}

// Export starts the download of a point. The caller closes the result.
func (c *Client) Export(ctx context.Context, name, incarnation string, choice wire.PointChoice) (*Export, error) {
	query := url.Values{}
	setText(query, "incarnation", incarnation)
	setText(query, "point", choice.Point)
	if choice.At != nil {
		query.Set("at", choice.At.UTC().Format(time.RFC3339Nano))
	}
	resp, err := c.send(ctx, request{method: http.MethodGet, path: hostPath(name) + "/export", query: query})
	if err != nil {
		return nil, err
	}
	at, badTime := time.Parse(time.RFC3339, resp.Header.Get(wire.HeaderPointTime))
	bytes, badSize := strconv.ParseInt(resp.Header.Get(wire.HeaderFilesBytes), 10, 64)
	if badTime != nil || badSize != nil {
		_ = resp.Body.Close()
		return nil, c.notAPIError(resp)
	}
	return &Export{ReadCloser: download{resp.Body, func() bool { return c.tokenRefused(ctx) }}, Point: resp.Header.Get(wire.HeaderPoint), Time: at, Bytes: bytes}, nil
}

// tokenRefused reports whether the node says that the token is no longer valid.
func (c *Client) tokenRefused(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, checkTokenTimeout)
	defer cancel()
	resp, err := c.send(ctx, request{method: http.MethodGet, path: "/v1/caller"})
	if err == nil {
		_ = resp.Body.Close() // only the status matters
	}
	return fault.CodeOf(err) == fault.Unauthorized
}

const checkTokenTimeout = 5 * time.Second

type download struct {
	io.ReadCloser
	// tokenRefused finds one reason for a cut, since a tar has no place for an error.
	tokenRefused func() bool
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	if d.tokenRefused() {
		return n, fault.New(fault.Unauthorized, "the export was cut short, because its token was revoked or has expired")
	}
	return n, fault.New(fault.Unavailable, "the export was cut short: %w\nif the node cut it, its log says why; try again", err)
}
