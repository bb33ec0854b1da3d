package daemon

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"time"

	"torpor/internal/serve/clientconn"
)

// tlsHandshake is the first byte that a TLS client sends. No HTTP method starts with it.
const tlsHandshake = 0x16

// secureUnlessLocal demands TLS of other machines, and lets this one's own clients
// choose. So the commands work there with no settings, whatever the certificate names.
func secureUnlessLocal(inner net.Listener, timeout time.Duration, config *tls.Config) net.Listener {
	return clientconn.Prepare(inner, func(conn net.Conn) net.Conn {
		if !isLocal(conn) {
			return tls.Server(conn, config)
		}
		first := make([]byte, 1)
		_ = conn.SetReadDeadline(time.Now().Add(timeout)) // if it fails, so does the read
		if _, err := io.ReadFull(conn, first); err != nil {
			_ = conn.Close()
			return nil
		}
		_ = conn.SetReadDeadline(time.Time{})
		conn = replayed{conn, io.MultiReader(bytes.NewReader(first), conn)}
		if first[0] == tlsHandshake {
			return tls.Server(conn, config)
		}
		return conn
	})
}

func isLocal(conn net.Conn) bool {
	peer, ok := conn.RemoteAddr().(*net.TCPAddr)
	return ok && peer.IP.IsLoopback()
}

// replayed is a connection whose first byte has been looked at.
type replayed struct {
	net.Conn
	all io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.all.Read(p) }

// CloseWrite lets net/http end a connection whose request it has not read, without the reset that would lose its answer.
func (r replayed) CloseWrite() error {
	return clientconn.SlotOf(r.Conn).CloseWrite()
}

// NetConn returns the connection beneath, as that of a tls.Conn does.
func (r replayed) NetConn() net.Conn { return r.Conn }
