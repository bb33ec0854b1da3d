package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// ErrForeignListener means that a program outside the tree listens on its address.
var ErrForeignListener = errors.New("another program listens on the host's address")

var (
	errRefused = fmt.Errorf("the app is not listening: %w", unix.ECONNREFUSED)
	loopback   = [4]byte{127, 0, 0, 1}
)

// Endpoint is the address at which a tree's app takes requests.
type Endpoint struct {
	tree        *Tree
	mode        config.Listen
	port        int
	listener    *os.File      // the socket that the app inherits, in inherit mode
	reservation *os.File      // keeps the port for this tree, in tcp mode
	verified    atomic.Uint64 // the last listener found to be the tree's: its inode, or in unix mode its pid
	released    atomic.Bool
}

// Listen chooses the tree's address. Stop releases it.
func (t *Tree) Listen(mode config.Listen) (*Endpoint, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopping.Err() != nil {
		return nil, ErrStopped
	}
	if t.endpoint != nil {
		return nil, errors.New("the process tree already has an endpoint")
	}
	e := &Endpoint{tree: t, mode: mode}
	var err error
	switch mode {
	case config.ListenTCP:
		e.port, e.reservation, err = reservePort()
	case config.ListenUnix:
		err = t.prepareSocket()
	case config.ListenInherit:
		e.port, e.listener, err = listenLoopback()
	default:
		return nil, fault.New(fault.InvalidConfig, "listen is %q; it must be tcp, unix or inherit", mode)
	}
	if err != nil {
		return nil, fmt.Errorf("choose the host's address: %w", err)
	}
	t.endpoint = e
	return e, nil
}

// Port returns the loopback port, or 0 in unix mode.
func (e *Endpoint) Port() int { return e.port }

func (e *Endpoint) release() error {
	if e == nil {
		return nil
	}
	e.released.Store(true)
	switch {
	case e.listener != nil:
		return e.listener.Close()
	case e.reservation != nil:
		return e.reservation.Close()
	}
	return nil
}

// Dial connects to the app. The error is ECONNREFUSED while nothing listens,
// and ErrForeignListener if the listener is not the tree's.
func (e *Endpoint) Dial(ctx context.Context) (conn net.Conn, err error) {
	switch {
	case e.released.Load():
		return nil, errRefused
	case e.mode == config.ListenUnix:
		conn, err = e.dialUnix(ctx)
	case e.mode == config.ListenTCP:
		conn, err = e.dialVerified(ctx)
	default:
		conn, err = e.dialPort(ctx)
	}
	// After the release, another program may have taken the address.
	if err == nil && e.released.Load() {
		_ = conn.Close()
		return nil, errRefused
	}
	return conn, err
}
