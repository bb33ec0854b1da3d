package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/vfork"
)

// A socket stays in the network in which it was made, whoever uses it. Making one there takes a process, so they are made several at a time.
const socketsAtOnce = 4

// Loopback is where an app listens.
var Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func tcpSockets(s *vfork.Script) (kept []vfork.Kept) {
	for range socketsAtOnce {
		kept = append(kept, socket(s, "open a socket", unix.AF_INET, unix.SOCK_STREAM))
	}
	return kept
}

func (b *Sandbox) takeSocket() (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return -1, unix.ECONNREFUSED
	}
	if len(b.sockets) == 0 {
		s := vfork.New(sharing)
		b.join(s, "net")
		made := tcpSockets(s)
		if err := s.Run(); err != nil {
			return -1, err
		}
		for _, kept := range made {
			b.sockets = append(b.sockets, kept.FD())
		}
	}
	fd := b.sockets[0]
	b.sockets = b.sockets[1:]
	return fd, nil
}

func (b *Sandbox) returnSocket(fd int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		_ = unix.Close(fd) // it carried nothing
		return
	}
	b.sockets = append(b.sockets, fd)
}

func sockaddr(at netip.AddrPort) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

// Dial connects to a port on the private network's loopback.
func (b *Sandbox) Dial(ctx context.Context, port int) (net.Conn, error) {
	fd, err := b.takeSocket()
	if err != nil {
		return nil, err
	}
	to := sockaddr(netip.AddrPortFrom(Loopback, uint16(port)))
	// On the loopback the outcome is usually known at once, and a second call tells it.
	err = unix.Connect(fd, to)
	if pending(err) {
		err = unix.Connect(fd, to)
	}
	if errors.Is(err, unix.ECONNREFUSED) {
		// A wake asks many times before its app listens, and a refused socket can connect again.
		b.returnSocket(fd)
		return nil, os.NewSyscallError("connect", err)
	}
	file := os.NewFile(uintptr(fd), "socket")
	defer func() { _ = file.Close() }()
	if pending(err) {
		err = awaitConnection(ctx, file, to)
	}
	if err != nil {
		return nil, os.NewSyscallError("connect", err)
	}
	conn, err := net.FileConn(file)
	if err == nil && conn.LocalAddr().(*net.TCPAddr).Port == port {
		// Nothing listens, and the kernel happened to give the socket that very port.
		_, _ = conn.(*net.TCPConn).SetLinger(0), conn.Close()
		return nil, os.NewSyscallError("connect", unix.ECONNREFUSED)
	}
	return conn, err
}

func pending(err error) bool {
	return errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EALREADY)
}

func awaitConnection(ctx context.Context, file *os.File, to unix.Sockaddr) (err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = file.SetWriteDeadline(time.Unix(1, 0)) })()
	waitErr := raw.Write(func(fd uintptr) bool {
		err = unix.Connect(int(fd), to)
		return !pending(err)
	})
	if waitErr != nil {
		return errors.Join(ctx.Err(), waitErr)
	}
	return err
}

// Binding is an address of the private network, and a kind of socket: unix.SOCK_STREAM or unix.SOCK_DGRAM.
type Binding struct {
	netip.AddrPort
	Kind int
}

// Bind returns a socket for each binding, which listens if it is a stream. One for IPv6 is nil if the machine has none.
func (b *Sandbox) Bind(bindings []Binding) (files []*os.File, err error) {
	if len(bindings) == 0 {
		return nil, nil
	}
	s := vfork.New(sharing)
	b.join(s, "net")
	var made []vfork.Kept
	for _, at := range bindings {
		if at.Addr().Is4() {
			made = append(made, socket(s, "open a socket", unix.AF_INET, at.Kind))
		} else {
			made = append(made, socket(s, "", unix.AF_INET6, at.Kind))
		}
	}
	if err := s.Run(); err != nil {
		return nil, err
	}
	files = make([]*os.File, len(made))
	for i, at := range bindings {
		fd := made[i].FD()
		bindErr := unix.Bind(fd, sockaddr(at.AddrPort))
		if bindErr == nil && at.Kind == unix.SOCK_STREAM {
			bindErr = unix.Listen(fd, 65535)
		}
		if bindErr == nil {
			files[i] = os.NewFile(uintptr(fd), "socket")
			continue
		}
		_ = unix.Close(fd) // it was never used
		if at.Addr().Is4() {
			err = errors.Join(err, fmt.Errorf("listen on %s in the host's network: %w", at.AddrPort, bindErr))
		}
	}
	if err != nil {
		for _, file := range files {
			_ = file.Close()
		}
		return nil, err
	}
	return files, nil
}
