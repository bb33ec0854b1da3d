package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	stallTimeout = 10 * time.Second
	tries        = 4
	firstPause   = 50 * time.Millisecond
	maxPause     = 2 * time.Second
	// throttleTimeout is how long a call goes on while the store asks it to slow down.
	throttleTimeout = 15 * time.Second
)

var errStalled = errors.New("the endpoint stopped answering; check that the server and the network are healthy")

// attempt is one request. Its context ends when no byte has moved for a while.
type attempt struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
	kept   bool // a download owns the attempt, and ends it in Close
}

// moved restarts the stall timer.
func (a *attempt) moved() { a.timer.Reset(a.stall) }

func (a *attempt) end() {
	a.timer.Stop()
	a.cancel(nil)
}

// cause returns errStalled if a stall cancelled the attempt, and otherwise err.
func (a *attempt) cause(err error) error {
	if err != nil && errors.Is(context.Cause(a.ctx), errStalled) {
		return errStalled
	}
	return err
}

// try makes a request. It retries transient failures a few times, quickly, and
// throttling for seconds. Every request here is safe to repeat. The caller deals
// with longer outages.
func (b *bucket) try(ctx context.Context, request func(*attempt) error) error {
	var last error
	began, failures := time.Now(), 0
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, MaxInterval: maxPause, Multiplier: 2, RandomizationFactor: 0.5}
	_, err := backoff.Retry(ctx, func() (none struct{}, _ error) {
		if b.closed.Load() {
			last = errClosed
			return none, nil
		}
		var retry bool
		failure := b.tryOnce(ctx, request)
		switch {
		case failure == nil:
			last = nil
			return none, nil
		case ctx.Err() != nil:
			last = contextError(ctx)
			return none, nil
		case throttled(failure):
			retry = time.Since(began) < b.throttle
		default:
			failures++
			retry = transient(failure) && failures < tries
		}
		last = b.explain(failure)
		if retry {
			return none, last
		}
		return none, nil
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil {
		return errors.Join(contextError(ctx), last)
	}
	return last
}

func (b *bucket) tryOnce(ctx context.Context, request func(*attempt) error) error {
	a := &attempt{stall: b.stall}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.timer = time.AfterFunc(a.stall, func() { a.cancel(errStalled) })
	err := a.cause(request(a))
	if !a.kept {
		a.end()
	}
	return err
}

// upload is a request's body. The transport may keep reading after the request has
// failed, so withdraw cuts the body off from the caller's bytes.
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
