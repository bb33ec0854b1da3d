// Package upstream speaks HTTP/1.1 to one app over pooled connections. Unlike
// http.Transport it never resends a request of which a byte was written, and
// it does its reading on the caller's goroutine.
package upstream

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// maxIdleTime is well under the shortest common keep-alive (gunicorn's 2 s),
	// so the app does not close a connection just as a request is sent on it.
	maxIdleTime  = time.Second
	maxIdleConns = 512
	// maxPeerIdleTime is less than a machine takes to restart, so a connection
	// that looks open still has its peer.
	maxPeerIdleTime = 10 * time.Second
)

var (
	// ErrNotSent is wrapped when no byte of the request can have reached the
	// app. The request's body is then still unread and open.
	ErrNotSent = errors.New("the request was not sent")
	// ErrRequestBody is wrapped when the request's own body could not be read.
	ErrRequestBody = errors.New("the request body could not be read")

	errClosed = errors.New("the connections to the app are closed")
)

// Pool is an http.RoundTripper to one app, for one wake.
type Pool struct {
	dial      func(context.Context) (net.Conn, error)
	dialSlots chan struct{}
	closed    chan struct{}
	// peer is set if the other end is a node, which is far away but never single-threaded.
	peer    bool
	maxIdle time.Duration

	mu       sync.Mutex
	conns    map[*conn]struct{} // idle and in use; nil once closed
	idle     []*conn            // oldest first
	sweeper  *time.Timer
	sweeping bool

	answered     int  // open connections on which the app has answered
	yieldPlanned bool // a timer will call yield
	yieldOwed    bool // yield found the connection in use, so putIdle closes it
}

// NewPool returns a pool that connects with dial, which must honour its context
// and may be called several times for one request. A connection is reused only
// if it implements syscall.Conn.
//
// Every byte from the app is taken through the connection's Read, and the
// descriptor is only peeked at. Read may therefore hold bytes back: Close must
// then make it fail, with an error other than io.EOF. Its errors reach the
// caller, and bytes that come with one are dropped.
func NewPool(dial func(context.Context) (net.Conn, error)) *Pool {
	return &Pool{
		dial:      dial,
		dialSlots: make(chan struct{}, maxDials),
		closed:    make(chan struct{}),
		conns:     map[*conn]struct{}{},
		maxIdle:   maxIdleTime,
	}
}

// NewPeerPool is NewPool for connections to another node.
func NewPeerPool(dial func(context.Context) (net.Conn, error)) *Pool {
	p := NewPool(dial)
	p.peer, p.maxIdle = true, maxPeerIdleTime
	return p
}

// Close closes every connection, idle or in use. It may be repeated.
func (p *Pool) Close() {
	p.mu.Lock()
	if p.conns == nil {
		p.mu.Unlock()
		return
	}
	conns := slices.Collect(maps.Keys(p.conns))
	p.conns, p.idle = nil, nil
	close(p.closed)
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	p.mu.Unlock()
	for _, c := range conns {
		c.close()
	}
}

// CloseIdle closes the connections that no request is using.
func (p *Pool) CloseIdle() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, c := range idle {
		c.close()
	}
}

// HandOver gives another pool one idle connection, if there is one, wrapped by wrap.
func (p *Pool) HandOver(to *Pool, wrap func(net.Conn) net.Conn) {
	old := p.takeIdle()
	if old == nil {
		return
	}
	p.forget(old)
	if c, err := to.adopt(wrap(old.socket)); err == nil {
		to.markAnswered(c)
		to.putIdle(c)
	}
}

// adopt makes a new connection the pool's own, so that Close reaches it.
func (p *Pool) adopt(socket net.Conn) (*conn, error) {
	c := newConn(p, socket)
	p.mu.Lock()
	if p.conns == nil {
		p.mu.Unlock()
		c.close()
		return nil, errClosed
	}
	p.conns[c] = struct{}{}
	p.planYield()
	p.mu.Unlock()
	return c, nil
}

func (p *Pool) forget(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, c)
	if c.answered {
		p.answered--
		p.planYield()
	}
}

// takeIdle returns the newest idle connection that is still usable, or nil.
func (p *Pool) takeIdle() *conn {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		c := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		if time.Since(c.idleSince) < p.maxIdle && c.openAndSilent() {
			return c
		}
		c.close()
	}
}

func (p *Pool) putIdle(c *conn) {
	p.mu.Lock()
	yield := p.yieldOwed && p.oneBlocksTheRest()
	p.yieldOwed = false
	if yield || p.conns == nil || len(p.idle) >= maxIdleConns {
		p.mu.Unlock()
		c.close()
		return
	}
	defer p.mu.Unlock()
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	p.planYield()
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(p.maxIdle, p.sweep)
	} else if !p.sweeping {
		p.sweeper.Reset(p.maxIdle)
	}
	p.sweeping = true
}

// sweep closes expired connections: each open one may tie up a thread of the app.
func (p *Pool) sweep() {
	p.mu.Lock()
	n := 0
	for n < len(p.idle) && time.Since(p.idle[n].idleSince) >= p.maxIdle {
		n++
	}
	expired := slices.Clone(p.idle[:n])
	p.idle = slices.Delete(p.idle, 0, n)
	p.sweeping = len(p.idle) > 0
	if p.sweeping {
		p.sweeper.Reset(p.maxIdle - time.Since(p.idle[0].idleSince))
	}
	p.mu.Unlock()
	for _, c := range expired {
		c.close()
	}
}
