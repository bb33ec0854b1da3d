package daemon

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"time"
)

// tlsHandshake is the first byte that a TLS client sends. No HTTP method starts with it.
const tlsHandshake = 0x16

// mixedListener demands TLS of other machines, and lets this one's own clients
// choose. So the commands work there with no settings, whatever the certificate names.
type mixedListener struct {
	net.Listener
	config   *tls.Config
	patience time.Duration
	arrivals chan arrival
	open     context.Context
	close    context.CancelFunc
}

type arrival struct {
	conn net.Conn
	err  error
}

func secureUnlessLocal(inner net.Listener, patience time.Duration, config *tls.Config) net.Listener {
	l := &mixedListener{Listener: inner, config: config, patience: patience, arrivals: make(chan arrival)}
	l.open, l.close = context.WithCancel(context.Background())
	go l.run()
	return l
}

func (l *mixedListener) run() {
	for l.open.Err() == nil {
		conn, err := l.Listener.Accept()
		switch {
		case err != nil:
			l.deliver(arrival{err: err})
		case isLocal(conn):
			go l.sort(conn)
		default:
			l.deliver(arrival{conn: tls.Server(conn, l.config)})
		}
	}
}

func isLocal(conn net.Conn) bool {
	peer, ok := conn.RemoteAddr().(*net.TCPAddr)
	return ok && peer.IP.IsLoopback()
}

// sort waits for a client's first byte, apart from Accept, so that a silent one holds up no other.
func (l *mixedListener) sort(conn net.Conn) {
	first := make([]byte, 1)
	_ = conn.SetReadDeadline(time.Now().Add(l.patience)) // if it fails, so does the read
	if _, err := io.ReadFull(conn, first); err != nil {
		_ = conn.Close()
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	conn = replayed{conn, io.MultiReader(bytes.NewReader(first), conn)}
	if first[0] == tlsHandshake {
		conn = tls.Server(conn, l.config)
	}
	l.deliver(arrival{conn: conn})
}

func (l *mixedListener) deliver(a arrival) {
	select {
	case l.arrivals <- a:
	case <-l.open.Done():
		if a.conn != nil {
			_ = a.conn.Close()
		}
	}
}

func (l *mixedListener) Accept() (net.Conn, error) {
	select {
	case a := <-l.arrivals:
		return a.conn, a.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *mixedListener) Close() error {
	l.close()
	return l.Listener.Close()
}

// replayed is a connection whose first byte has been looked at.
type replayed struct {
	net.Conn
	all io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.all.Read(p) }

// CloseWrite lets net/http end a connection whose request it has not read, without the reset that would lose its answer.
func (r replayed) CloseWrite() error {
	if tcp, ok := r.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
