package mesh

import (
	"crypto/tls"
	"errors"
	"net"
	"syscall"
	"time"

	"torpor/internal/core/fault"
)

// keepAlive ends an idle connection to a vanished machine in about 30 seconds.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}

// Conn is an encrypted connection whose other end has proved who it is.
type Conn struct {
	net.Conn
	socket net.Conn
	mesh   *Mesh
	// peer is the other end as of the handshake. On the Join listener it has only a key.
	peer     Peer
	protocol Protocol
}

// Addr is the RemoteAddr of a Conn, which lets a server that sees only
// addresses learn the peer. It is not comparable: use String as a map key.
type Addr struct {
	Peer Peer
	net.Addr
}

// PeerOf returns the peer behind the RemoteAddr of a Conn.
func PeerOf(addr net.Addr) (Peer, bool) {
	a, ok := addr.(Addr)
	return a.Peer, ok
}

func (m *Mesh) newConn(secure *tls.Conn) *Conn {
	return &Conn{Conn: secure, socket: secure.NetConn(), mesh: m}
}

// RemoteAddr returns an Addr.
func (c *Conn) RemoteAddr() net.Addr { return Addr{c.peer, c.socket.RemoteAddr()} }

// Close closes the socket without TLS's close_notify alert, which would wait on a peer
// that has stopped reading.
func (c *Conn) Close() error {
	c.mesh.mu.Lock()
	delete(c.mesh.conns, c)
	c.mesh.mu.Unlock()
	return c.socket.Close()
}

// CloseWrite gives the peer io.EOF after what was written. It too skips TLS's
// close_notify, which gives up on a slow reader after five seconds.
func (c *Conn) CloseWrite() error {
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok {
		return socket.CloseWrite()
	}
	return errors.ErrUnsupported
}

// SyscallConn gives the socket, only to peek at whether an idle connection has
// been closed. Reading or writing it breaks the connection.
func (c *Conn) SyscallConn() (syscall.RawConn, error) {
	if socket, ok := c.socket.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// track registers c, so that drop can close it. It checks the membership and the
// removals again, because either may have changed during the handshake.
func (m *Mesh) track(c *Conn, member *membership) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.ctx.Err() != nil:
		return errClosed()
	case c.protocol == Join:
	case m.book.Authority != member.pin:
		return fault.New(fault.Unavailable, "node %s has just changed clusters", m.id)
	case m.book.Removed[m.id]:
		return errSelfRemoved()
	case m.book.Removed[c.peer.ID]:
		return errPeerRemoved(c.peer.ID)
	}
	m.conns[c] = struct{}{}
	return nil
}

// drop closes the connections that match. The caller has locked mu.
func (m *Mesh) drop(match func(*Conn) bool) {
	for c := range m.conns {
		if match(c) {
			delete(m.conns, c)
			_ = c.socket.Close()
		}
	}
}
