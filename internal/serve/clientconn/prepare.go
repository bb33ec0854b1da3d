// Package clientconn wraps a client's connection before net/http sees it, to limit its headers and the number of connections.
package clientconn

import (
	"context"
	"net"
)

type prepared struct {
	net.Listener
	prepare  func(net.Conn) net.Conn
	arrivals chan arrival
	open     context.Context
	close    context.CancelFunc
}

type arrival struct {
	conn net.Conn
	err  error
}

// Prepare returns a listener that calls prepare on each connection and returns the
// result, unless it is nil. prepare may wait for its client, which delays no other.
func Prepare(inner net.Listener, prepare func(net.Conn) net.Conn) net.Listener {
	l := &prepared{Listener: inner, prepare: prepare, arrivals: make(chan arrival)}
	l.open, l.close = context.WithCancel(context.Background())
	go l.run()
	return l
}

func (l *prepared) run() {
	for l.open.Err() == nil {
		conn, err := l.Listener.Accept()
		if err != nil {
			l.deliver(arrival{err: err})
			continue
		}
		go func() {
			if ready := l.prepare(conn); ready != nil {
				l.deliver(arrival{conn: ready})
			}
		}()
	}
}

func (l *prepared) deliver(a arrival) {
	select {
	case l.arrivals <- a:
	case <-l.open.Done():
		if a.conn != nil {
			_ = a.conn.Close()
		}
	}
}

func (l *prepared) Accept() (net.Conn, error) {
	select {
	case a := <-l.arrivals:
		return a.conn, a.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *prepared) Close() error {
	l.close()
	return l.Listener.Close()
}
