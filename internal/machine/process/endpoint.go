package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/machine/sandbox"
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
	fixed := t.spec.Config.Port
	switch {
	case mode == config.ListenUnix:
		err = t.prepareSocket()
	case mode != config.ListenTCP && mode != config.ListenInherit:
		return nil, fault.New(fault.InvalidConfig, "listen is %q; it must be tcp, unix or inherit", mode)
	case t.privateNetwork():
		err = e.listenPrivately()
	case mode == config.ListenInherit:
		e.port, e.listener, err = listenLoopback()
	case fixed != 0:
		e.port = fixed
	default:
		e.port, e.reservation, err = reservePort()
	}
	if err != nil {
		return nil, fmt.Errorf("choose the host's address: %w", err)
	}
	if !t.privateNetwork() {
		t.rt.hostPorts.Store(e.port, e)
	}
	t.endpoint = e
	return e, nil
}

// privatePort is where an app listens in a network of its own. No server is known to use it for anything else.
const privatePort = 24680

func (e *Endpoint) listenPrivately() error {
	e.port = cmp.Or(e.tree.spec.Config.Port, privatePort)
	for slices.Contains(e.tree.localPorts(), e.port) {
		e.port++
	}
	if e.mode != config.ListenInherit {
		return nil
	}
	files, err := e.tree.box.Bind([]sandbox.Binding{{AddrPort: netip.AddrPortFrom(sandbox.Loopback, uint16(e.port)), Kind: unix.SOCK_STREAM}})
	if err != nil {
		return err
	}
	e.listener = files[0]
	// Apps expect it as systemd passes it.
	return unix.SetNonblock(int(e.listener.Fd()), false)
}

// DialOther connects to another port of the tree's loopback, with no check of who listens there.
func (e *Endpoint) DialOther(ctx context.Context, port int) (net.Conn, error) {
	if e.tree.privateNetwork() {
		return e.tree.box.Dial(ctx, port)
	}
	return dialLoopback(ctx, port)
}

// Port returns the loopback port, or 0 in unix mode.
func (e *Endpoint) Port() int { return e.port }

func (e *Endpoint) release() error {
	if e == nil {
		return nil
	}
	e.released.Store(true)
	e.tree.rt.hostPorts.CompareAndDelete(e.port, e)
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
	case e.mode == config.ListenTCP && !e.tree.privateNetwork():
		conn, err = e.dialVerified(ctx)
	default:
		conn, err = e.DialOther(ctx, e.port)
	}
	// After the release, another program may have taken the address.
	if err == nil && e.released.Load() {
		_ = conn.Close()
		return nil, errRefused
	}
	return conn, err
}
