package clientconn

import (
	"container/list"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/wait"
)

// maxUnsent is how much the kernel queues for a client. By default that is megabytes, and a write
// would wait until a third of them had left, so a slow client would look like a stalled one.
const maxUnsent = 128 << 10

// Slot is a connection that a Pool counts.
type Slot struct {
	net.Conn
	pool *Pool
	peer bool
	// lingering ends the connection. It is set once Linger has been called.
	lingering atomic.Pointer[time.Timer]
	closing   atomic.Bool
	// joining is set from JoinWrites to the next write, and first has that write until the one after it.
	joining atomic.Bool
	first   atomic.Pointer[[]byte]

	// The pool's lock guards these.
	surplus, removed bool
	element          *list.Element // nil while in use
	unusedSince      time.Time
}

// SlotOf returns the slot beneath a connection's layers, or nil.
func SlotOf(c net.Conn) *Slot {
	for {
		switch layer := c.(type) {
		case *Slot:
			return layer
		case interface{ NetConn() net.Conn }:
			c = layer.NetConn()
		default:
			return nil
		}
	}
}

func limitUnsent(c net.Conn) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return
	}
	// Without the option, progress is only seen in larger steps.
	_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
}

func (s *Slot) setState(state http.ConnState) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	switch state {
	case http.StateActive, http.StateHijacked:
		s.pool.markUsed(s)
	case http.StateIdle:
		s.pool.markUnused(s)
	case http.StateNew, http.StateClosed:
	}
}

// BeginRequest reports whether a request is within the pool's size, and if so EndRequest must follow. Requests are
// counted too, since HTTP/2 has many on a connection and each takes a descriptor. It is false on a connection
// that has just been displaced, whose client may send the request again.
func (s *Slot) BeginRequest(ctx context.Context) bool {
	hasSlot, retryIn := s.pool.promote(s)
	if retryIn > 0 && wait.Sleep(ctx, retryIn) == nil {
		hasSlot, _ = s.pool.promote(s)
	}
	if !hasSlot {
		return false
	}
	if s.pool.requests.Add(1) > int64(s.pool.size) {
		s.EndRequest()
		return false
	}
	return true
}

// EndRequest undoes BeginRequest.
func (s *Slot) EndRequest() { s.pool.requests.Add(-1) }

// Linger makes Close discard what the client still sends, and ends the connection after limit in any case.
// A close on unread input resets the connection, and a client that is still sending would never read its answer.
func (s *Slot) Linger(limit time.Duration) {
	s.lingering.Store(time.AfterFunc(limit, func() { _ = s.release() }))
}

// Close does not wait, even if the connection lingers.
func (s *Slot) Close() error {
	deadline := s.lingering.Load()
	if deadline == nil {
		return s.release()
	}
	if s.closing.Swap(true) {
		return nil
	}
	s.setState(http.StateIdle)
	go func() {
		// Each of these fails only if the client has gone.
		_ = s.CloseWrite()
		_ = s.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, s.Conn)
		deadline.Stop()
		_ = s.release()
	}()
	return nil
}

func (s *Slot) release() error {
	s.pool.mu.Lock()
	s.pool.remove(s)
	s.pool.mu.Unlock()
	return s.Conn.Close()
}

// Reset closes the connection at once, so that the client reads an error and the kernel drops what is unsent.
func (s *Slot) Reset() {
	if tcp, ok := s.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only if it is closed already
	}
	_ = s.release()
}

// CloseWrite half-closes the connection, if its kind allows that.
func (s *Slot) CloseWrite() error { return closeWrite(s.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
