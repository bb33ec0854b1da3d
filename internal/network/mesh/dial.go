package mesh

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"time"

	"torpor/internal/core/fault"
)

// dialRequest describes one outgoing connection.
type dialRequest struct {
	address  string
	protocol Protocol
	member   *membership // nil for Join
	// verify checks the server's chain, before this node shows its own.
	verify func(chain []*x509.Certificate) (Peer, error)
}

// Dial connects to the member with that id, at its address in the book.
func (m *Mesh) Dial(ctx context.Context, id string, p Protocol) (*Conn, error) {
	member, err := m.dialMembership()
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	address, removed := m.addressOf(id), m.book.Removed[id]
	m.mu.Unlock()
	switch {
	case removed:
		return nil, errPeerRemoved(id)
	case address == "":
		return nil, fault.New(fault.Unavailable, "the address of node %s is not known", id)
	}
	c, err := m.dial(ctx, dialRequest{address, p, member, func(chain []*x509.Certificate) (Peer, error) {
		peer, err := m.verify(chain[0], member.authority.cert)
		if err == nil && peer.ID != id {
			err = fault.New(fault.Unavailable, "node %s answers there instead", peer.ID)
		}
		return peer, err
	}})
	if err != nil {
		return nil, dialError("node "+id+" at "+address, err)
	}
	return c, nil
}

// Greet trades addresses with whichever member is at address, and learns the
// addresses that other members have reported to it.
func (m *Mesh) Greet(ctx context.Context, address string) error {
	member, err := m.dialMembership()
	if err != nil {
		return err
	}
	c, err := m.dial(ctx, dialRequest{address, greeting, member, func(chain []*x509.Certificate) (Peer, error) {
		return m.verify(chain[0], member.authority.cert)
	}})
	if err != nil {
		return dialError("the node at "+address, err)
	}
	_ = c.Close()
	return nil
}

// DialJoin connects to a control node of the cluster whose authority has that
// pin. It shows only the node's key, so it needs no valid certificate.
func (m *Mesh) DialJoin(ctx context.Context, address, pin string) (*Conn, error) {
	c, err := m.dial(ctx, dialRequest{address, Join, nil, func(chain []*x509.Certificate) (Peer, error) {
		authority := chain[len(chain)-1]
		if hash(authority.Raw) != pin {
			return Peer{}, fault.New(fault.Unauthorized, "the node is not in the cluster that the join token pins; check the address, or make a new token")
		}
		peer, err := m.verify(chain[0], authority)
		if err == nil && !peer.Is(control) {
			err = fault.New(fault.Unauthorized, "node %s is not a control node; join through one that is", peer.ID)
		}
		return peer, err
	}})
	if err != nil {
		return nil, dialError("the node at "+address, err)
	}
	return c, nil
}

// dialMembership returns the membership under which this node may dial. Expiry is
// left to the listener, which may have a removal to report instead.
func (m *Mesh) dialMembership() (*membership, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.member == nil:
		return nil, fault.New(fault.Unauthorized, "this node has no certificate; it must join a cluster first")
	case m.book.Removed[m.id]:
		return nil, errSelfRemoved()
	}
	return m.member, nil
}

func dialError(target string, err error) error {
	code := fault.CodeOf(err)
	if code == fault.Internal {
		code = fault.Unavailable
	}
	return fault.New(code, "connect to %s: %w", target, err)
}

func (m *Mesh) dial(ctx context.Context, to dialRequest) (*Conn, error) {
	if m.ctx.Err() != nil {
		return nil, errClosed()
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(m.ctx, cancel)()
	dialer := net.Dialer{KeepAliveConfig: keepAlive}
	socket, err := dialer.DialContext(ctx, "tcp", to.address)
	if err != nil {
		return nil, err
	}
	cfg := tlsConfig()
	c := m.newConn(tls.Client(socket, cfg))
	c.protocol = to.protocol
	cfg.NextProtos = []string{string(to.protocol)}
	cfg.Certificates = []tls.Certificate{m.key.selfSigned}
	if to.member != nil {
		cfg.Certificates[0] = to.member.cert
	}
	// A node is known by its id and not by a hostname, so VerifyConnection
	// takes the place of the usual checks.
	cfg.InsecureSkipVerify = true
	cfg.VerifyConnection = func(state tls.ConnectionState) (err error) {
		c.peer, err = to.verify(state.PeerCertificates)
		return err
	}
	err = handshakeUntil(ctx, socket, func() error { return m.clientHandshake(c, to) })
	if err == nil {
		err = m.track(c, to.member)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return c, nil
}

// clientHandshake runs the dialer's half of a handshake.
func (m *Mesh) clientHandshake(c *Conn, to dialRequest) error {
	if err := c.Conn.(*tls.Conn).Handshake(); err != nil {
		return err
	}
	asked := time.Now()
	if to.protocol != Join {
		if err := writeLine(c, hello{m.advertised()}); err != nil {
			return err
		}
	}
	answer, err := readLine[verdict](c, maxVerdict)
	if err != nil {
		return err
	}
	if err := answer.err(); err != nil || to.protocol == Join {
		return err
	}
	if !dialable(answer.Address) {
		answer.Address = to.address
	}
	m.learn(to.member, c.peer.ID, answer.Address, answer.Others, asked)
	return nil
}
