// Package mesh is a node's one cluster port: mutual TLS 1.3, split by ALPN,
// with the cluster's certificate authority and a book of the nodes' addresses.
package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
)

// Protocol is the ALPN name of one use of the port.
type Protocol string

// The protocols of the port. Join alone is open to nodes outside the cluster.
const (
	Raft  Protocol = "torpor-raft/1"
	Calls Protocol = "torpor-calls/1"
	Proxy Protocol = "torpor-proxy/1"
	Ready Protocol = "torpor-ready/1"
	API   Protocol = "torpor-api/1"
	Join  Protocol = "torpor-join/1"

	greeting Protocol = "torpor-greet/1"
)

// ErrRemoved says that this node, never the other one, is out of the cluster.
var ErrRemoved = errors.New("this node has been removed from the cluster")

// Config is what Open needs.
type Config struct {
	// Listener belongs to the mesh once Open has succeeded.
	Listener net.Listener
	// Dir contains the node's key, its certificates and the address book.
	Dir string
	ID  string
	// Advertise is the host:port at which other nodes reach Listener.
	Advertise string
	Log       *slog.Logger
}

// Mesh accepts and makes a node's connections. It is safe for concurrent use.
type Mesh struct {
	id, dir string
	port    net.Listener
	key     nodeKey
	log     *throttledLog

	// ctx ends when the mesh is closed.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// saving orders writes to the folder and is taken before mu, so that a
	// slow disk delays only callers that have something to write.
	saving sync.Mutex

	mu        sync.Mutex
	advertise string
	member    *membership // nil until the node has a certificate
	book      book
	// saveQueued says that a goroutine is waiting to write the book.
	saveQueued bool
	listeners  map[Protocol]*listener
	conns      map[*Conn]struct{}
	arrivals   []*arrival // oldest first
}

// Open loads the folder, makes the node's key at first use and starts accepting.
func Open(cfg Config) (*Mesh, error) {
	if cfg.ID == "" || cfg.Dir == "" || cfg.Listener == nil {
		return nil, fault.New(fault.Invalid, "the cluster port needs a node id, a folder and a listener")
	}
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	m := &Mesh{
		id: cfg.ID, dir: cfg.Dir, port: cfg.Listener, advertise: cfg.Advertise,
		log:       &throttledLog{to: cfg.Log, kinds: map[string]warnings{}},
		listeners: map[Protocol]*listener{},
		conns:     map[*Conn]struct{}{},
	}
	err := disk.MkdirAll(cfg.Dir, 0o700)
	if err != nil {
		return nil, err
	}
	m.key, err = loadKey(cfg.Dir)
	if err != nil {
		return nil, err
	}
	m.member, err = m.loadMembership()
	if err != nil {
		return nil, err
	}
	m.book, err = loadBook(cfg.Dir, m.Pin())
	if err != nil {
		return nil, err
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.running.Go(m.accept)
	return m, nil
}

// Close closes the port, its listeners and every connection. The folder is
// not written after it returns.
func (m *Mesh) Close() error {
	m.cancel()
	err := m.port.Close()
	m.mu.Lock()
	m.drop(func(*Conn) bool { return true })
	m.mu.Unlock()
	m.running.Wait()
	m.saving.Lock()
	defer m.saving.Unlock()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// Self is this node as others see it. It has no roles until it has a certificate.
func (m *Mesh) Self() Peer {
	if member := m.membership(); member != nil {
		return member.self
	}
	return Peer{ID: m.id, Key: m.key.public}
}

// Cluster is the cluster's id, or "" until the node has a certificate.
func (m *Mesh) Cluster() string {
	if member := m.membership(); member != nil {
		return member.cluster
	}
	return ""
}

// Pin is the hex SHA-256 of the authority's certificate, or "" without one.
func (m *Mesh) Pin() string {
	if member := m.membership(); member != nil {
		return member.pin
	}
	return ""
}

func (m *Mesh) advertised() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.advertise
}

func (m *Mesh) membership() *membership {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.member
}

// tlsConfig has the settings of both ends. Session tickets are off so that every
// connection proves its certificate, and no record waits unread on an idle one.
func tlsConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true}
}

func errClosed() error {
	return fault.New(fault.Unavailable, "the cluster port is shut down: %w", net.ErrClosed)
}
