package egress

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// stream is one end of a relayed connection.
type stream interface {
	io.ReadWriteCloser
	CloseWrite() error
	// reset ends the connection so that its peer sees an error, and not a complete answer.
	reset()
}

type kernelStream struct{ *net.TCPConn }

func (k kernelStream) reset() { _, _ = k.SetLinger(0), k.Close() }

// connect dials first and accepts the host's connection after, so that the host sees a refusal as one.
// It returns when the connection is over, and reports whether accept was called.
func (r *Relay) connect(to netip.AddrPort, accept func() (stream, error)) bool {
	if !r.admit(to) {
		return false
	}
	defer r.leave()
	r.countStream(1)
	defer r.countStream(-1)
	dialed, err := r.dial(to)
	if err != nil {
		return false
	}
	outer := kernelStream{dialed}
	inner, err := accept()
	if err != nil {
		outer.reset()
		return true
	}
	reset := sync.OnceFunc(func() {
		inner.reset()
		outer.reset()
	})
	stop := context.AfterFunc(r.ctx, reset)
	defer stop()
	pump := func(to stream, from io.Reader) {
		// Between two sockets io.Copy would splice, through a pipe that costs two more descriptors.
		if _, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}); err != nil {
			reset()
		}
		_ = to.CloseWrite() // if the peer has gone, the other direction finds out
	}
	var outward sync.WaitGroup
	answers := &peerReader{conn: dialed}
	outward.Go(func() {
		pump(outer, inner)
		answers.limitIdle()
	})
	pump(inner, answers)
	outward.Wait()
	_, _ = inner.Close(), outer.Close()
	return true
}

// dial tries both loopbacks for either. The host's connection to its own has succeeded already, so it will not try the other itself.
func (r *Relay) dial(to netip.AddrPort) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialTCP(r.ctx, "tcp", netip.AddrPort{}, to)
	other, isLoopback := otherLoopback[to.Addr()]
	if err != nil && isLoopback {
		return dialer.DialTCP(r.ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(other, to.Port()))
	}
	return conn, err
}

var (
	loopback      = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	otherLoopback = map[netip.Addr]netip.Addr{loopback: netip.IPv6Loopback(), netip.IPv6Loopback(): loopback}
)

// halfClosedIdle is how long a peer may be silent after the host has ended its side. The host may have closed altogether, which looks the same.
const halfClosedIdle = 10 * time.Minute

// peerReader reads from a peer. After limitIdle, a read fails once the peer has been silent for halfClosedIdle.
type peerReader struct {
	conn    *net.TCPConn
	limited atomic.Bool
}

func (r *peerReader) limitIdle() {
	r.limited.Store(true)
	_ = r.conn.SetReadDeadline(time.Now().Add(halfClosedIdle)) // it fails only for a closed connection
}

func (r *peerReader) Read(p []byte) (int, error) {
	if r.limited.Load() {
		r.limitIdle()
	}
	return r.conn.Read(p)
}
