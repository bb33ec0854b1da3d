package api

import (
	"context"
	"errors"
	"io"
	"sync"

	"torpor/internal/core/fault"
)

// upload is the caller's body in a forwarded call. A transport may read a body
// after the handler has returned, which net/http forbids, so it reads a pipe instead.
type upload struct {
	x       *exchange
	abort   context.CancelCauseFunc
	out     *io.PipeReader
	in      *io.PipeWriter
	start   sync.Once
	copying sync.WaitGroup
}

// newUpload returns an upload that calls abort if the body is cut short, so that the peer sees it cut too.
func newUpload(x *exchange, abort context.CancelCauseFunc) *upload {
	out, in := io.Pipe()
	return &upload{x: x, abort: abort, out: out, in: in}
}

// Read starts the copy no earlier than needed, because the first read of the body sends "100 Continue".
func (u *upload) Read(p []byte) (int, error) {
	u.start.Do(func() { u.copying.Go(u.copyBody) })
	return u.out.Read(p)
}

// Close ends a pending Read.
func (u *upload) Close() error { return u.out.Close() }

func (u *upload) copyBody() {
	_, err := io.Copy(u.in, u.x.r.Body)
	if err != nil && !errors.Is(err, io.ErrClosedPipe) {
		u.abort(fault.New(fault.Invalid, "read the request body: %w", err))
	}
	u.in.CloseWithError(err)
}

// stop returns once nothing reads the caller's body, or can start to.
func (u *upload) stop() {
	u.start.Do(func() {})
	_ = u.Close() // closing a pipe never fails
	u.x.stopReading()
	u.copying.Wait()
}
