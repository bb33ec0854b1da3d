package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync/atomic"
)

// exchange is one request's use of a connection. It is also the response's body.
type exchange struct {
	ctx      context.Context
	conn     *conn
	upload   *upload // nil without a request body
	body     io.Reader
	reusable bool
	ended    atomic.Bool
	readErr  error
}

// RoundTrip sends req at most once. It reports 1xx responses to the context's
// httptrace.ClientTrace, on the caller's goroutine. The body of a 101 response
// also has Write and CloseWrite; any other that is not empty has Buffered.
func (p *Pool) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	for {
		c, err := p.connect(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
		}
		x := &exchange{ctx: ctx, conn: c}
		c.watch.begin(ctx)
		err = x.send(req)
		if err == nil {
			return x.receive(req)
		}
		x.end(false)
		if c.out.err == nil {
			// The request itself is at fault, so trying it again cannot help.
			if req.Body != nil {
				_ = req.Body.Close()
			}
			return nil, fmt.Errorf("write the request: %w", err)
		}
		if c.idleSince.IsZero() {
			return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
		}
		// The app closed an idle connection just after the peek, and took no byte.
	}
}

// send fails only if nothing was written. If a write fails after the first byte,
// the app may still have answered, so reading the response decides the outcome.
func (x *exchange) send(req *http.Request) error {
	if req.Body != nil && req.Body != http.NoBody {
		x.upload = newUpload(req)
		go x.upload.run(x.conn, req)
		return <-x.upload.started
	}
	if err := x.conn.write(req); err != nil && !x.conn.out.sent {
		return err
	}
	return nil
}

func (x *exchange) receive(req *http.Request) (*http.Response, error) {
	c := x.conn
	c.in.budget = maxHeaderBytes
	res, err := x.finalResponse(req)
	if err != nil {
		err = x.explain(err)
		x.end(false)
		return nil, fmt.Errorf("read the app's response: %w", err)
	}
	c.in.budget = math.MaxInt64
	if !c.answered {
		c.pool.markAnswered(c)
	}
	if x.upload != nil {
		x.upload.decide(res.StatusCode < http.StatusMultipleChoices)
	}
	if res.StatusCode == http.StatusSwitchingProtocols {
		res.Body = tunnel{x}
		return res, nil
	}
	x.reusable = !res.Close && !req.Close && (c.pool.peer || !mayPrecedeClose(res.StatusCode))
	if res.Body == http.NoBody {
		x.end(true)
		return res, nil
	}
	x.body, res.Body = res.Body, x
	return res, nil
}

// mayPrecedeClose reports whether servers are known to close a connection after this status
// without saying so. The close can come after the next request is sent, which would lose that request.
func mayPrecedeClose(status int) bool {
	switch status {
	case http.StatusBadRequest, http.StatusRequestTimeout, http.StatusLengthRequired, http.StatusRequestEntityTooLarge,
		http.StatusRequestURITooLong, http.StatusRequestHeaderFieldsTooLarge:
		return true
	}
	return status >= http.StatusInternalServerError
}

func (x *exchange) finalResponse(req *http.Request) (*http.Response, error) {
	for {
		res, err := http.ReadResponse(x.conn.reader, req)
		switch {
		case err != nil:
			return nil, err
		case res.StatusCode < http.StatusContinue:
			return nil, fmt.Errorf("%03d is not an HTTP status", res.StatusCode)
		case res.StatusCode >= http.StatusOK, res.StatusCode == http.StatusSwitchingProtocols:
			return res, nil
		case res.StatusCode == http.StatusContinue && x.upload != nil:
			x.upload.decide(true)
		}
		if trace := httptrace.ContextClientTrace(x.ctx); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(res.StatusCode, textproto.MIMEHeader(res.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// explain replaces a failed read's symptom with its cause.
func (x *exchange) explain(err error) error {
	if cause := x.ctx.Err(); cause != nil {
		return cause
	}
	if x.upload != nil {
		if cause := x.upload.failure.Load(); cause != nil {
			return fmt.Errorf("%w: %w", ErrRequestBody, *cause)
		}
	}
	if cause := x.conn.in.err; cause != nil && !errors.Is(cause, io.EOF) {
		return cause
	}
	return err
}

// end gives up the connection. It goes back to the pool only when both the
// request and the response are known to be whole.
func (x *exchange) end(responseWhole bool) {
	if x.ended.Swap(true) {
		return
	}
	c := x.conn
	live := c.watch.end()
	requestWhole := true
	if x.upload != nil {
		x.upload.decide(false)
		requestWhole = x.upload.whole.Load()
	}
	complete := live && responseWhole && requestWhole
	// Only after a complete exchange has the upload stopped using the connection.
	if complete && x.reusable && c.clean() {
		c.pool.putIdle(c)
		return
	}
	c.close()
}

// clean reports whether the connection can be peeked at, has had no error, and has no unread bytes.
func (c *conn) clean() bool {
	return c.raw != nil && c.in.err == nil && c.out.err == nil && c.reader.Buffered() == 0
}

func (x *exchange) Read(p []byte) (int, error) {
	if x.readErr != nil {
		return 0, x.readErr
	}
	if x.ended.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := x.body.Read(p)
	if err != nil {
		whole := err == io.EOF //nolint:errorlint // only the bare EOF is an orderly end
		if !whole {
			err = x.explain(err)
		}
		x.readErr = err
		x.end(whole)
	}
	return n, err
}

// Buffered counts the bytes that have arrived and are not yet read.
func (x *exchange) Buffered() int {
	if x.ended.Load() {
		return 0
	}
	return x.conn.reader.Buffered()
}

// Close drops the connection if the body is unfinished: the rest may never come.
func (x *exchange) Close() error {
	x.end(false)
	return nil
}

// tunnel is the connection itself, after a 101.
type tunnel struct{ x *exchange }

func (t tunnel) Read(p []byte) (int, error)  { return t.x.conn.reader.Read(p) }
func (t tunnel) Write(p []byte) (int, error) { return t.x.conn.socket.Write(p) }
func (t tunnel) Close() error                { return t.x.Close() }

func (t tunnel) CloseWrite() error {
	if half, ok := t.x.conn.socket.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
