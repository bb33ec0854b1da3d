package clientconn

import (
	"container/list"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/machine/wait"
)

const (
	// minUnused is how long a connection is left alone, since its next request may be on the way.
	minUnused = time.Second
	// fullPause is how often a listener that may accept nothing looks for room.
	fullPause = 10 * time.Millisecond
)

// Pool bounds the connections of any number of listeners, and the requests on them.
// A new connection takes the slot of the one that has been unused for longest. With none to take, a few
// connections are accepted as surplus, so that they can be told why. The rest wait in the kernel's backlog.
type Pool struct {
	size, maxSurplus int
	requests         atomic.Int64
	displaced        atomic.Uint64

	mu            sync.Mutex
	open, surplus int
	unused        list.List // of *Slot, the longest unused first
}

// NewPool returns a pool for size connections.
func NewPool(size int) *Pool {
	return &Pool{size: size, maxSurplus: min(max(size/32, 8), 256)}
}

// Open counts the connections, without the surplus.
func (p *Pool) Open() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open
}

// Unused counts the connections that could be displaced, now or soon.
func (p *Pool) Unused() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unused.Len()
}

// Displaced counts the unused connections that were closed to make room.
func (p *Pool) Displaced() uint64 { return p.displaced.Load() }

// On returns the listener to use in place of l, beneath any TLS. Its server needs LimitHeaders.
func (p *Pool) On(l net.Listener) net.Listener { return p.listen(l, false) }

// OnPeers is On for other nodes, whose connections are never displaced: a node
// sends no request twice, so it would fail one that crossed the close.
func (p *Pool) OnPeers(l net.Listener) net.Listener { return p.listen(l, true) }

type pooled struct {
	net.Listener
	pool  *Pool
	peers bool
	open  context.Context
	close context.CancelFunc
}

func (p *Pool) listen(inner net.Listener, peers bool) net.Listener {
	l := &pooled{Listener: inner, pool: p, peers: peers}
	l.open, l.close = context.WithCancel(context.Background())
	return l
}

func (l *pooled) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	slot := &Slot{Conn: conn, pool: l.pool, peer: l.peers}
	for !l.pool.add(slot) {
		if wait.Sleep(l.open, fullPause) != nil {
			_ = conn.Close()
			return nil, net.ErrClosed
		}
	}
	limitUnsent(conn)
	return slot, nil
}

func (l *pooled) Close() error {
	l.close()
	return l.Listener.Close()
}

func (p *Pool) add(s *Slot) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.makeRoom():
		p.open++
	case p.surplus < p.maxSurplus:
		p.surplus++
		s.surplus = true
	default:
		return false
	}
	p.markUnused(s)
	return true
}

// makeRoom reports whether a slot is free, after displacing a connection if it must. The caller has locked mu.
func (p *Pool) makeRoom() bool {
	for p.open >= p.size {
		oldest := p.unused.Front()
		if oldest == nil {
			return false
		}
		s := oldest.Value.(*Slot)
		if time.Since(s.unusedSince) < minUnused {
			return false
		}
		p.remove(s)
		p.displaced.Add(1)
		_ = s.Conn.Close() // its server finds out by reading
	}
	return true
}

// promote tries to give a surplus connection a slot. Failing that, it says how long until one may be had, or zero.
func (p *Pool) promote(s *Slot) (hasSlot bool, retryIn time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.surplus && p.makeRoom() && !s.removed {
		p.surplus--
		p.open++
		s.surplus = false
	}
	if !s.surplus || s.removed {
		return !s.removed, 0
	}
	for element := p.unused.Front(); element != nil; element = element.Next() {
		if other := element.Value.(*Slot); !other.surplus {
			return false, max(minUnused-time.Since(other.unusedSince), time.Millisecond)
		}
	}
	return false, 0
}

// markUnused, markUsed and remove are called with mu locked, and may be repeated.
func (p *Pool) markUnused(s *Slot) {
	if s.element == nil && !s.peer && !s.removed {
		s.element, s.unusedSince = p.unused.PushBack(s), time.Now()
	}
}

func (p *Pool) markUsed(s *Slot) {
	if s.element != nil {
		p.unused.Remove(s.element)
		s.element = nil
	}
}

func (p *Pool) remove(s *Slot) {
	p.markUsed(s)
	switch {
	case s.removed:
	case s.surplus:
		p.surplus--
	default:
		p.open--
	}
	s.removed = true
}
