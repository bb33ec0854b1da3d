package process

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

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
	tree     *Tree
	mode     config.Listen
	port     int
	listener *os.File      // in inherit mode
	claim    *os.File      // in tcp mode
	verified atomic.Uint64 // the listener's inode, or in unix mode its pid
	released atomic.Bool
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
		e.port, e.claim, err = claimPort()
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
	case e.claim != nil:
		return e.claim.Close()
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
	// After the release, the address may be anyone's.
	if err == nil && e.released.Load() {
		_ = conn.Close()
		return nil, errRefused
	}
	return conn, err
}

func (e *Endpoint) dialPort(ctx context.Context) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(e.port)))
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func bound(domain int, addr unix.Sockaddr) (*os.File, error) {
	fd, err := unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, addr); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func listenLoopback() (int, *os.File, error) {
	f, err := bound(unix.AF_INET, &unix.SockaddrInet4{Addr: loopback})
	if err != nil {
		return 0, nil, err
	}
	addr, err := unix.Getsockname(int(f.Fd()))
	if err := errors.Join(err, unix.Listen(int(f.Fd()), 65535)); err != nil {
		return 0, nil, errors.Join(err, f.Close())
	}
	return addr.(*unix.SockaddrInet4).Port, f, nil
}

// portRange avoids the ports that the kernel gives to outgoing connections.
var portRange = sync.OnceValues(func() (first, end int) {
	low, high := 32768, 60999
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		_, _ = fmt.Sscan(string(text), &low, &high)
	}
	switch {
	case low >= 20000:
		return 12000, low
	case high <= 61000:
		return high + 1, 65536
	}
	return 12000, 32768
})

// claimPort picks a free port. The claim is a name in the abstract socket
// namespace, which every daemon on the machine sees and which dies with its holder.
func claimPort() (int, *os.File, error) {
	first, end := portRange()
	offset := rand.IntN(end - first)
	for i := range end - first {
		port := first + (offset+i)%(end-first)
		claim, err := bound(unix.AF_UNIX, &unix.SockaddrUnix{Name: "@torpor-port-" + strconv.Itoa(port)})
		if err == nil {
			if err = portFree(port); err == nil {
				return port, claim, nil
			}
			_ = claim.Close()
		}
		if !errors.Is(err, unix.EADDRINUSE) {
			return 0, nil, err
		}
	}
	return 0, nil, fault.New(fault.Unavailable, `every port from %d to %d is taken; use listen = "unix"`, first, end-1)
}

func portFree(port int) error {
	// A child forked meanwhile would keep the trial socket bound until it execs.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	trial, err := bound(unix.AF_INET, &unix.SockaddrInet4{Port: port})
	if err != nil {
		return err
	}
	return trial.Close()
}
