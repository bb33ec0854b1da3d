package edge

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"torpor/internal/serve/clientconn"
)

const stalledUpload = "The request's body stopped arriving (limit: --stall-timeout)."

// alwaysBuffered is how much of a body net/http takes without waiting for the client. A small answer so needs no timer.
const alwaysBuffered = 2 << 10

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

// client is a request's ResponseWriter. It cuts a client that keeps the edge waiting, with no progress in either direction.
// Only time inside a read from the client or a write to it counts, so a silent app, a wake and the gate never do.
type client struct {
	http.ResponseWriter
	server *Server
	slot   *clientconn.Slot
	http1  bool
	// unflushed counts the body's bytes since the last flush.
	unflushed int
	traffic   traffic

	mu            sync.Mutex
	reads, writes int       // in progress
	progressed    time.Time // the last progress, or the start of the present wait if that is later
	timer         *time.Timer
	timing        bool
	stalled       bool
	// stopped is set when the handler returns, after which the ResponseWriter may not be used.
	stopped bool
}

// Unwrap lets an http.ResponseController reach the server's own writer.
func (c *client) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *client) WriteHeader(status int) {
	// Only an informational header is sent at once.
	if status < http.StatusOK {
		c.beginWait(&c.writes)
		defer c.endWait(&c.writes)
	}
	c.ResponseWriter.WriteHeader(status)
}

func (c *client) Write(p []byte) (int, error) {
	c.unflushed += len(p)
	if c.unflushed > alwaysBuffered {
		c.beginWait(&c.writes)
		defer c.endWait(&c.writes)
	}
	n, err := c.ResponseWriter.Write(p)
	c.traffic.sent(int64(n))
	return n, err
}

// ReadFrom copies in pieces, each of which is progress.
func (c *client) ReadFrom(r io.Reader) (int64, error) {
	buf := buffers.Get().(*buffer)
	n, err := io.CopyBuffer(struct{ io.Writer }{c}, r, buf[:])
	// After a failed write, HTTP/2 may still be reading buf.
	if err == nil {
		buffers.Put(buf)
	}
	return n, err
}

// FlushError is what an http.ResponseController calls to flush.
func (c *client) FlushError() error {
	c.beginWait(&c.writes)
	defer c.endWait(&c.writes)
	c.unflushed = 0
	return http.NewResponseController(c.ResponseWriter).Flush()
}

// sendRest bounds the write of what is still buffered, which net/http makes after the handler has returned.
// It can fail only if the client has gone.
func (c *client) sendRest() {
	switch {
	case c.http1:
		_ = http.NewResponseController(c.ResponseWriter).SetWriteDeadline(time.Now().Add(c.server.stallTimeout))
	case c.unflushed > 0:
		// An HTTP/2 deadline that is set this late can outlive its stream.
		_ = c.FlushError()
	}
}

// beginWait notes the start of a read or a write. count is the address of reads or of writes.
func (c *client) beginWait(count *int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reads+c.writes == 0 {
		c.progressed = time.Now()
	}
	*count++
	switch {
	case c.timing || c.stopped:
	case c.timer == nil:
		c.timer = time.AfterFunc(c.server.stallTimeout, c.cutIfStalled)
	default:
		c.timer.Reset(c.server.stallTimeout)
	}
	c.timing = true
}

func (c *client) endWait(count *int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*count--
	if c.reads+c.writes > 0 {
		c.progressed = time.Now()
	}
}

func (c *client) cutIfStalled() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timing = false
	if c.stopped || c.reads+c.writes == 0 {
		return
	}
	if left := c.server.stallTimeout - time.Since(c.progressed); left > 0 {
		c.timing = true
		c.timer.Reset(left)
		return
	}
	if !c.stalled {
		c.stalled = true
		c.server.metrics.stalls.Inc()
	}
	// The deadlines fail only if the connection is already gone.
	control := http.NewResponseController(c.ResponseWriter)
	switch {
	case c.writes == 0:
		// The client can still be told why.
		_ = control.SetReadDeadline(longAgo)
	case c.http1:
		c.slot.Reset()
	default:
		_ = control.SetWriteDeadline(longAgo)
	}
}

func (c *client) hasStalled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stalled
}

func (c *client) stopWatching() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	if c.timer != nil {
		c.timer.Stop()
	}
}

// watchedTunnel is the client's side of a tunnel. Only writes are watched, since either side may be silent.
type watchedTunnel struct {
	net.Conn
	client *client
}

func (t watchedTunnel) Write(p []byte) (int, error) {
	t.client.beginWait(&t.client.writes)
	defer t.client.endWait(&t.client.writes)
	n, err := t.Conn.Write(p)
	t.client.traffic.sent(int64(n))
	return n, err
}

func (t watchedTunnel) CloseWrite() error {
	if half, ok := t.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
