package mesh

import (
	"context"
	"net"
)

type listener struct {
	addr   net.Addr
	allow  func(Peer) bool
	conns  chan *Conn
	ctx    context.Context
	cancel context.CancelFunc
}

// Listen returns the connections of one protocol, each a *Conn, from the peers
// that allow accepts; nil accepts all. It closes an earlier listener for p.
func (m *Mesh) Listen(p Protocol, allow func(Peer) bool) net.Listener {
	l := &listener{addr: m.port.Addr(), allow: allow, conns: make(chan *Conn)}
	l.ctx, l.cancel = context.WithCancel(m.ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier := m.listeners[p]; earlier != nil {
		earlier.cancel()
	}
	m.listeners[p] = l
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close leaves the accepted connections open.
func (l *listener) Close() error {
	l.cancel()
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) deliver(ctx context.Context, c *Conn) {
	select {
	case l.conns <- c:
		return
	case <-l.ctx.Done():
	case <-ctx.Done():
	}
	_ = c.Close()
}
