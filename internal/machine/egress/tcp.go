package egress

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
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
	dialer := net.Dialer{Timeout: dialTimeout}
	dialed, err := dialer.DialTCP(r.ctx, "tcp", netip.AddrPort{}, to)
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
	pump := func(to, from stream) {
		if _, err := io.Copy(to, from); err != nil {
			reset()
		}
		_ = to.CloseWrite() // if the peer has gone, the other direction finds out
	}
	var outward sync.WaitGroup
	outward.Go(func() { pump(outer, inner) })
	pump(inner, outer)
	outward.Wait()
	_, _ = inner.Close(), outer.Close()
	return true
}
