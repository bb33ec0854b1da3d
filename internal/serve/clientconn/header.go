package clientconn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// The messages of the two refusals.
const (
	HeaderTooLarge = "The request's header is too large (limit: --max-header-size)."
	HeaderTooSlow  = "The request's header did not arrive in time (limit: --header-timeout)."
)

const (
	// resetDelay lets a client read its refusal, before a close on unread input resets the connection.
	resetDelay   = 500 * time.Millisecond
	writeTimeout = 5 * time.Second
	// http2Opening is how HTTP/2 begins without TLS.
	http2Opening = "PRI "
)

// HeaderLimits refuses, by the name of the limit, an HTTP/1 header that is too
// large or too slow. By itself net/http names neither limit, and calls no handler.
type HeaderLimits struct {
	size    int
	timeout time.Duration
	wording Wording
}

// Wording returns the body of a refusal.
type Wording func(status int, text string) (contentType, body string)

// LimitHeaders takes the limits from server, whose ConnState it sets. That also tells a Pool which connections are in use.
func LimitHeaders(server *http.Server, wording Wording) HeaderLimits {
	server.ConnState = func(c net.Conn, state http.ConnState) {
		if watched, ok := c.(interface{ enter(http.ConnState) }); ok {
			watched.enter(state)
		}
		if slot := SlotOf(c); slot != nil {
			slot.setState(state)
		}
	}
	return HeaderLimits{server.MaxHeaderBytes, server.ReadHeaderTimeout, wording}
}

// On returns the listener for the server to serve in place of l.
func (h HeaderLimits) On(l net.Listener) net.Listener { return Prepare(l, h.watch) }

func (h HeaderLimits) watch(c net.Conn) net.Conn {
	watched := &conn{Conn: c, limits: h}
	secure, ok := c.(*tls.Conn)
	if !ok {
		return watched
	}
	// These fail only on a closed connection, and then the handshake does too.
	_ = c.SetDeadline(time.Now().Add(h.timeout))
	err := secure.Handshake()
	_ = c.SetDeadline(time.Time{})
	// net/http reports a failed handshake, and speaks another protocol, only on an unwrapped *tls.Conn.
	if protocol := secure.ConnectionState().NegotiatedProtocol; err != nil || protocol != "" && protocol != "http/1.1" {
		return c
	}
	return secureConn{watched, secure}
}

type conn struct {
	net.Conn
	limits HeaderLimits
	// answering is set from the end of a header to the end of its answer.
	answering atomic.Bool
	http2     atomic.Bool
	// early counts the bytes of the next header that net/http has read while answering.
	early atomic.Int32
	// received counts the header's bytes so far. It and the fields below are used only while not answering.
	received int
	opening  string
	refusal  error
}

func (c *conn) enter(state http.ConnState) {
	if c.http2.Load() {
		return
	}
	if state == http.StateIdle {
		c.received = int(c.early.Swap(0))
	}
	c.answering.Store(state != http.StateNew && state != http.StateIdle)
}

func (c *conn) Read(p []byte) (int, error) {
	switch {
	case c.http2.Load():
		return c.Conn.Read(p)
	case c.answering.Load():
		return c.readWhileAnswering(p)
	case c.refusal != nil:
		return 0, c.refusal
	case c.received >= c.limits.size:
		return 0, c.refuse(http.StatusRequestHeaderFieldsTooLarge, HeaderTooLarge)
	}
	n, err := c.Conn.Read(p[:min(len(p), c.limits.size-c.received)])
	c.received += n
	if missing := len(http2Opening) - len(c.opening); missing > 0 {
		c.opening += string(p[:min(n, missing)])
		c.http2.Store(c.opening == http2Opening)
	}
	// A connection that has sent nothing is merely idle, and would mistake a refusal for the answer to its next request.
	if c.received > 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, c.refuse(http.StatusRequestTimeout, HeaderTooSlow)
	}
	return n, err
}

// readWhileAnswering notes the one byte that net/http reads, after a request's body, to notice a client that leaves.
// From a quick client, that byte is the first of the next header.
func (c *conn) readWhileAnswering(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.early.Store(0)
	if len(p) == 1 && n == 1 {
		c.early.Store(1)
	}
	return n, err
}

// refuse closes the sending side after the refusal, so that net/http cannot add an answer of its own.
func (c *conn) refuse(status int, text string) error {
	contentType, body := c.limits.wording(status, text)
	// Each of these fails only if the client has gone.
	_ = c.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, _ = fmt.Fprintf(c.Conn, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), contentType, len(body), body)
	_ = c.CloseWrite()
	_ = c.SetReadDeadline(time.Now().Add(resetDelay))
	_, _ = io.Copy(io.Discard, c.Conn)
	c.refusal = &net.OpError{Op: "read", Net: "tcp", Err: errors.New(text)}
	return c.refusal
}

// CloseWrite half-closes the connection, if its kind allows that.
func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

// NetConn returns the connection beneath, as that of a tls.Conn does.
func (c *conn) NetConn() net.Conn { return c.Conn }

// secureConn lets net/http fill in Request.TLS.
type secureConn struct {
	*conn
	secure *tls.Conn
}

func (c secureConn) ConnectionState() tls.ConnectionState { return c.secure.ConnectionState() }
