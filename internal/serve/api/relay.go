package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"torpor/internal/core/fault"
)

// relayGrace is how long after a call's timeout the peer's own, more precise, error may still arrive.
const relayGrace = 4 * time.Second

var (
	errPeerGone = errors.New("the node no longer answers the cluster")
	errPeerLate = errors.New("the node did not answer within the call's timeout")
)

// relay sends req to a peer over conn with the caller's body, and copies the answer back.
func relay(ctx context.Context, x *exchange, peer *Peer, conn net.Conn, req *http.Request) error {
	link := &peerConn{Conn: conn}
	defer func() { _ = link.Close() }() // nothing depends on the result
	call, end := context.WithCancelCause(x.r.Context())
	defer end(nil)
	if deadline, ok := ctx.Deadline(); ok {
		defer time.AfterFunc(time.Until(deadline)+relayGrace, func() { end(errPeerLate) }).Stop()
	}
	defer context.AfterFunc(peer.Gone, func() {
		// Gone also ends with ctx, which says nothing about the peer.
		if ctx.Err() == nil {
			end(errPeerGone)
		}
	})()
	defer x.onLapse(func() { end(x.lapse()) })()
	defer whenDone(call, x.stopWriting)()

	if x.r.ContentLength != 0 {
		// The deadline that ends a pending read would spoil the connection for the next call.
		x.w.Header().Set("Connection", "close")
		if err := http.NewResponseController(x.w).EnableFullDuplex(); err != nil {
			return err
		}
		body := newUpload(x, end)
		defer body.stop()
		req.Body, link.upload = body, body
	}
	resp, err := transportOver(link).RoundTrip(req.WithContext(call))
	if err == nil {
		defer func() { _ = resp.Body.Close() }()
		err = x.copyAnswer(resp)
	}
	if err == nil {
		return nil
	}
	err = cmp.Or(context.Cause(call), err)
	if fault.CodeOf(err) == fault.Invalid {
		return err
	}
	return fault.New(x.route.lost, "the call was sent to the node %s and then lost, so its outcome is unknown: %w\ncheck whether it took effect before you repeat it", peer.Name, err)
}

// transportOver returns a transport for one request. It never sends that request
// twice, because net/http retries only on a connection that was used before.
func transportOver(conn net.Conn) *http.Transport {
	return &http.Transport{
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableCompression: true,
		// A caller that sent "Expect: 100-continue" is asked for its body only once the peer asks.
		ExpectContinueTimeout: math.MaxInt64,
	}
}

// peerConn is the connection of one forwarded call.
type peerConn struct {
	net.Conn
	upload *upload // nil if the call has no body
}

// Write hides failures, since the transport would then drop a refusal that the
// peer has already sent. A broken connection fails the read of the answer too.
func (c *peerConn) Write(p []byte) (int, error) {
	_, _ = c.Conn.Write(p)
	return len(p), nil
}

// Close also closes the upload, since the transport reports a lost connection
// only after its read of the body has returned.
func (c *peerConn) Close() error {
	if c.upload != nil {
		_ = c.upload.Close() // closing a pipe never fails
	}
	return c.Conn.Close()
}

// peerRequest returns the call as the peer gets it, without the body.
func peerRequest(ctx context.Context, x *exchange, hops int, caller string) *http.Request {
	target := &url.URL{Scheme: "http", Host: "peer", Path: x.r.URL.Path, RawPath: x.r.URL.RawPath, RawQuery: x.r.URL.RawQuery}
	// The peer gets the time that is left. The other parameters keep their
	// spelling, in which "?purge" and "?purge=" differ.
	if deadline, ok := ctx.Deadline(); ok && x.route.timeout != 0 {
		left := max(time.Until(deadline).Round(time.Millisecond), time.Millisecond)
		others := slices.DeleteFunc(strings.Split(target.RawQuery, "&"), func(pair string) bool {
			query, _ := url.ParseQuery(pair) // readQuery has checked the whole query
			return pair == "" || query.Has("timeout")
		})
		target.RawQuery = strings.Join(append(others, "timeout="+left.String()), "&")
	}
	header := x.r.Header.Clone()
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Upgrade"} {
		header.Del(name)
	}
	header.Set(headerHops, strconv.Itoa(hops))
	header.Set(headerCaller, caller)
	return &http.Request{
		Method: x.r.Method, URL: target, Host: x.r.Host, Header: header, ContentLength: x.r.ContentLength,
		ProtoMajor: 1, ProtoMinor: 1, // without a version, the transport does not wait for "100 Continue"
	}
}

func (x *exchange) copyAnswer(resp *http.Response) error {
	resp.Header.Del("Connection")
	maps.Copy(x.w.Header(), resp.Header)
	x.started, x.relayed = true, true
	x.w.WriteHeader(resp.StatusCode)
	if err := x.flush(); err != nil {
		return err
	}
	if !x.sendsLines() {
		_, err := io.Copy(flushWriter{x}, resp.Body)
		return err
	}
	lines := &wholeLines{w: flushWriter{x}}
	if _, err := io.Copy(lines, resp.Body); err != nil {
		return err
	}
	_, err := x.w.Write(lines.rest)
	return err
}

// wholeLines writes only up to the end of a line, so that an error of this node's can follow at any time.
type wholeLines struct {
	w    io.Writer
	rest []byte
}

func (l *wholeLines) Write(p []byte) (int, error) {
	end := bytes.LastIndexByte(p, '\n') + 1
	if end > 0 {
		if _, err := l.w.Write(append(l.rest, p[:end]...)); err != nil {
			return 0, err
		}
		l.rest = l.rest[:0]
	}
	l.rest = append(l.rest, p[end:]...)
	return len(p), nil
}

type flushWriter struct{ x *exchange }

func (f flushWriter) Write(p []byte) (int, error) {
	n, err := f.x.w.Write(p)
	return n, cmp.Or(err, f.x.flush())
}
