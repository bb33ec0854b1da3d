package mesh

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/wait"
)

const (
	// maxArrivals bounds the connections that no listener has taken yet. The
	// oldest is closed first, so that silent sockets cannot keep members out.
	maxArrivals = 1024
	acceptPause = 100 * time.Millisecond
)

// arrival is an accepted connection that no listener has taken yet.
type arrival struct{ cancel context.CancelFunc }

func (m *Mesh) accept() {
	for {
		socket, err := m.port.Accept()
		if err == nil {
			m.startHandshake(socket)
			continue
		}
		if m.ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
			return
		}
		m.log.warn("the cluster port cannot accept connections", err)
		if wait.Sleep(m.ctx, acceptPause) != nil {
			return
		}
	}
}

func (m *Mesh) startHandshake(socket net.Conn) {
	ctx, cancel := context.WithCancel(m.ctx)
	a := &arrival{cancel}
	m.mu.Lock()
	if len(m.arrivals) == maxArrivals {
		m.arrivals[0].cancel()
		m.arrivals = m.arrivals[1:]
	}
	m.arrivals = append(m.arrivals, a)
	m.mu.Unlock()

	m.running.Go(func() {
		defer cancel()
		if err := m.receive(ctx, socket); err != nil && m.ctx.Err() == nil {
			m.log.warn("the cluster port turned a connection away", fmt.Errorf("%s: %w", socket.RemoteAddr(), err))
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.arrivals = slices.DeleteFunc(m.arrivals, func(other *arrival) bool { return other == a })
	})
}

// receive hands the socket to a listener, or closes it.
func (m *Mesh) receive(ctx context.Context, socket net.Conn) error {
	if tcp, ok := socket.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // A socket that refuses this is already dead.
	}
	bounded, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	member := m.membership()
	c := m.newConn(tls.Server(socket, m.serverConfig(member)))
	var to *listener
	err := handshakeUntil(bounded, socket, func() (err error) {
		to, err = m.serverHandshake(c, member)
		return err
	})
	if err != nil || to == nil {
		_ = c.Close()
		return err
	}
	to.deliver(ctx, c)
	return nil
}

// serverConfig agrees to any protocol and any client certificate whose key the
// client has. Both are checked by admit, which can say why it refuses.
func (m *Mesh) serverConfig(member *membership) *tls.Config {
	return &tls.Config{GetConfigForClient: func(client *tls.ClientHelloInfo) (*tls.Config, error) {
		cfg := tlsConfig()
		cfg.ClientAuth = tls.RequireAnyClientCert
		cfg.NextProtos = client.SupportedProtos
		cfg.Certificates = []tls.Certificate{m.key.selfSigned}
		if member != nil {
			cfg.Certificates[0] = member.cert
		}
		return cfg, nil
	}}
}

// serverHandshake runs the accepting half of a handshake. It returns the listener
// for the connection, or nil for a greeting, which ends with the handshake.
func (m *Mesh) serverHandshake(c *Conn, member *membership) (*listener, error) {
	secure := c.Conn.(*tls.Conn)
	if err := secure.Handshake(); err != nil {
		return nil, err
	}
	state := secure.ConnectionState()
	c.protocol = Protocol(state.NegotiatedProtocol)
	var clientHello hello
	if c.protocol != Join {
		// The hello is read even from a non-member: closing with unread bytes resets
		// the connection, which could lose the verdict.
		var err error
		clientHello, err = readLine[hello](c, maxHello)
		if err != nil {
			return nil, err
		}
	}
	to, err := m.admit(c, member, state.PeerCertificates[0], clientHello)
	if err != nil {
		removed := c.peer.ID != "" && m.removed(c.peer.ID)
		_ = writeLine(c, verdict{Refusal: err.Error(), Code: fault.CodeOf(err), Removed: removed})
		return nil, err
	}
	var welcome verdict
	m.mu.Lock()
	if c.protocol != Join {
		welcome.Address = m.advertise
	}
	if c.protocol == greeting {
		welcome.Others = m.book.relayedAddresses()
	}
	m.mu.Unlock()
	return to, writeLine(c, welcome)
}

// admit decides whether the owner of cert may speak c's protocol, and sets c's peer.
func (m *Mesh) admit(c *Conn, member *membership, cert *x509.Certificate, clientHello hello) (*listener, error) {
	if member == nil {
		return nil, fault.New(fault.Unavailable, "this node has not joined a cluster")
	}
	if m.removed(m.id) {
		return nil, errPeerRemoved(m.id)
	}
	var err error
	if c.protocol == Join {
		c.peer = Peer{Key: cert.RawSubjectPublicKeyInfo}
	} else {
		c.peer, err = m.verify(cert, member.authority.cert)
		if err != nil {
			return nil, err
		}
		m.learn(member, c.peer.ID, clientHello.Address, nil, time.Time{})
	}
	if c.protocol == greeting {
		return nil, nil
	}
	m.mu.Lock()
	to := m.listeners[c.protocol]
	m.mu.Unlock()
	switch {
	case to == nil || to.ctx.Err() != nil:
		return nil, fault.New(fault.Unavailable, "node %s does not serve %q", m.id, c.protocol)
	case to.allow != nil && !to.allow(c.peer):
		return nil, fault.New(fault.Unauthorized, "node %s does not allow %s from node %q with the roles %v", m.id, c.protocol, c.peer.ID, c.peer.Roles)
	}
	return to, m.track(c, member)
}
