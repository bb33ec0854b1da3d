package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	stallLimit = 10 * time.Second
	tries      = 4
	firstPause = 50 * time.Millisecond
)

var errStalled = errors.New("the endpoint stopped answering; check that the server and the network are healthy")

// attempt is one request. Its context ends when no byte has moved for a while.
type attempt struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
	kept   bool // a download has taken it over, and ends it
}

func (a *attempt) moved() { a.timer.Reset(a.stall) }

func (a *attempt) end() {
	a.timer.Stop()
	a.cancel(nil)
}

// cause replaces the cancellation that a stall produces with the stall.
func (a *attempt) cause(err error) error {
	if err != nil && errors.Is(context.Cause(a.ctx), errStalled) {
		return errStalled
	}
	return err
}

// try repeats a request a few times, quickly. Every request here is safe to
// repeat. Outages longer than a moment are the caller's to wait out.
func (b *bucket) try(ctx context.Context, request func(*attempt) error) error {
	for n, pause := 1, firstPause; ; n, pause = n+1, pause*2 {
		if b.closed.Load() {
			return errClosed
		}
		a := &attempt{stall: b.stall}
		a.ctx, a.cancel = context.WithCancelCause(ctx)
		a.timer = time.AfterFunc(a.stall, func() { a.cancel(errStalled) })
		err := a.cause(request(a))
		if !a.kept {
			a.end()
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ended(ctx)
		case n == tries || !passing(err):
			return b.explain(err)
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return errors.Join(ended(ctx), b.explain(err))
		}
	}
}

// upload is a request's body. The transport may read on after the request has
// failed, so the caller's bytes are taken away from it then.
type upload struct {
	mu      sync.Mutex
	data    *bytes.Reader
	attempt *attempt
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	n, err := u.data.Read(p)
	if n > 0 {
		u.attempt.moved()
	}
	return n, err
}

func (u *upload) Seek(offset int64, whence int) (int64, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.data.Seek(offset, whence)
}

func (u *upload) withdraw() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.data.Reset(nil)
}

// download is a response's body. The timer runs only inside Read, since a slow
// reader is not a stalled store.
type download struct {
	io.Reader
	body    io.Closer
	attempt *attempt
}

func (d *download) Read(p []byte) (int, error) {
	d.attempt.moved()
	n, err := d.Reader.Read(p)
	d.attempt.timer.Stop()
	switch {
	case errors.Is(err, io.EOF):
		return n, io.EOF
	case errors.Is(err, io.ErrUnexpectedEOF):
		// Callers take that error for a short object, which means damage.
		err = errors.New("the connection closed before the object's end")
	}
	return n, d.attempt.cause(err)
}

func (d *download) Close() error {
	defer d.attempt.end()
	return d.body.Close()
}
