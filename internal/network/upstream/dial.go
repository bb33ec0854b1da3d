package upstream

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"torpor/internal/machine/wait"
)

const (
	// maxDials keeps the requests that a wake releases from overrunning the app's
	// accept backlog.
	maxDials = 16
	// firstDialTimeout is short because a full TCP backlog drops the SYN, and
	// the kernel would send the next only after a second.
	firstDialTimeout = 25 * time.Millisecond
	maxDialPause     = 16 * time.Millisecond
	connectTimeout   = 5 * time.Second
)

// connect returns an idle connection or a new one.
func (p *Pool) connect(ctx context.Context) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c := p.takeIdle(); c != nil {
		return c, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	select {
	case p.dialSlots <- struct{}{}:
		defer func() { <-p.dialSlots }()
	case <-p.closed:
		return nil, errClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	pauses := backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 2, MaxInterval: maxDialPause}
	timeouts := backoff.ExponentialBackOff{InitialInterval: firstDialTimeout, Multiplier: 2, MaxInterval: connectTimeout}
	if p.peer {
		timeouts.InitialInterval = connectTimeout
	}
	timeout := timeouts.NextBackOff()
	for {
		select {
		case <-p.closed:
			return nil, errClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		default:
		}
		if c := p.takeIdle(); c != nil {
			return c, nil
		}
		socket, err := p.dialWithin(ctx, timeout)
		switch {
		case err == nil:
			return p.adopt(socket)
		case errors.Is(err, syscall.EAGAIN): // a unix socket's backlog is full
			_ = wait.Sleep(ctx, pauses.NextBackOff()) // the loop checks ctx
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
			timeout = timeouts.NextBackOff()
		default:
			return nil, err
		}
	}
}

func (p *Pool) dialWithin(ctx context.Context, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return p.dial(ctx)
}
