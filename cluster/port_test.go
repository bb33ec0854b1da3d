package cluster

import (
	"net"
	"sync"
	"sync/atomic"
)

// port is a member's listener, whose connections a test can break.
type port struct {
	net.Listener
	// limit, if set, is how many bytes a connection delivers before it breaks. breaks counts those that did.
	limit, breaks atomic.Int64

	mu    sync.Mutex
	conns []net.Conn
}

func (p *port) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = append(p.conns, conn)
	return &limited{Conn: conn, port: p}, nil
}

// hangUp closes what was accepted, as the end of a process does.
func (p *port) hangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}

type limited struct {
	net.Conn
	port *port
	read int64
}

func (c *limited) Read(p []byte) (int, error) {
	if limit := c.port.limit.Load(); limit > 0 && c.read > limit {
		c.port.breaks.Add(1)
		_ = c.Close()
	}
	n, err := c.Conn.Read(p)
	c.read += int64(n)
	return n, err
}
