package upstream

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"
)

// maxHeaderBytes bounds a response's header together with any 1xx before it.
const maxHeaderBytes = 1 << 20

var errHeaderTooLarge = fmt.Errorf("the response header is over %d bytes", maxHeaderBytes)

// conn is one connection to the app. One request uses it at a time.
type conn struct {
	pool      *Pool
	socket    net.Conn
	raw       syscall.RawConn // nil if the socket cannot be peeked at
	in        source
	out       sink
	reader    *bufio.Reader
	writer    *bufio.Writer
	idleSince time.Time
	answered  bool // set under the pool's lock
	close     func()
	watch     watch
}

func newConn(pool *Pool, socket net.Conn) *conn {
	c := &conn{pool: pool, socket: socket, in: source{socket: socket}, out: sink{socket: socket}}
	c.reader, c.writer = bufio.NewReader(&c.in), bufio.NewWriter(&c.out)
	c.close = sync.OnceFunc(func() {
		pool.forget(c)
		_ = socket.Close()
	})
	c.watch.close = c.close
	if sc, ok := socket.(syscall.Conn); ok {
		if raw, err := sc.SyscallConn(); err == nil {
			c.raw = raw
		}
	}
	return c
}

// openAndSilent reports whether the app has neither closed the connection nor
// sent bytes that the next request would mistake for its response.
func (c *conn) openAndSilent() bool {
	var peek struct {
		buf [1]byte
		err error
	}
	err := c.raw.Control(func(fd uintptr) {
		_, _, peek.err = syscall.Recvfrom(int(fd), peek.buf[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	})
	return err == nil && errors.Is(peek.err, syscall.EAGAIN)
}

// source is the reading half. It remembers its error because net/http's parsers
// replace one that falls in the middle of a line with "malformed".
type source struct {
	socket net.Conn
	budget int64
	err    error
}

func (s *source) Read(p []byte) (int, error) {
	if s.err == nil && s.budget <= 0 {
		s.err = errHeaderTooLarge
	}
	if s.err != nil {
		return 0, s.err
	}
	n, err := s.socket.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // only the bare EOF is an orderly end
		n = 0 // bytes that come with an error may not have been released by the gate
	}
	s.budget -= int64(n)
	s.err = err
	return n, err
}

// sink is the writing half. It knows whether any byte of the request has left.
type sink struct {
	socket net.Conn
	sent   bool
	err    error
	omit   int // if positive, the offset of one byte to leave out of the next write
}

func (s *sink) Write(p []byte) (int, error) {
	omitted := 0
	if s.omit > 0 && s.omit < len(p) {
		p, omitted = append(p[:s.omit:s.omit], p[s.omit+1:]...), 1
	}
	s.omit = 0
	n, err := s.socket.Write(p)
	s.sent = s.sent || n > 0
	if err != nil {
		s.err = err
		return n, err
	}
	return n + omitted, nil
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// ReadFrom makes bufio forward each piece of a request body as it comes, instead
// of collecting a full buffer first.
func (s *sink) ReadFrom(r io.Reader) (int64, error) {
	buf := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{s}, r, buf[:])
}

// write sends a whole request.
func (c *conn) write(req *http.Request) error {
	c.out.sent = false
	if writePlain(c.writer, req) {
		return c.writer.Flush()
	}
	if u := req.URL; strings.HasPrefix(u.RawPath, "//") && u.RawPath != u.EscapedPath() {
		// net/url would escape this path anew. As Opaque it stays as it is, but
		// gains a colon in front, which the sink takes out again.
		verbatim := *req
		verbatim.URL = &url.URL{Opaque: u.RawPath, RawQuery: u.RawQuery, ForceQuery: u.ForceQuery}
		verbatim.Method, verbatim.Host = cmp.Or(req.Method, http.MethodGet), cmp.Or(req.Host, u.Host)
		req, c.out.omit = &verbatim, len(verbatim.Method)+1
	}
	if err := req.Write(c.writer); err != nil {
		return err
	}
	return c.writer.Flush()
}
