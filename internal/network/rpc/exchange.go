// Package rpc carries calls between nodes: gRPC over the cluster port.
package rpc

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"torpor/internal/network/mesh"
)

const (
	maxMessage = 64 << 20
	// pingEvery finds a connection whose other end has vanished. gRPC allows no less.
	pingEvery = 10 * time.Second
)

// Log is how far a node has applied the replicated state. Each call and each
// answer carries its sender's index, so that the receiver does not act on an older state.
type Log interface {
	Index() uint64
	// Reach waits briefly until the index is applied, and then gives up.
	Reach(ctx context.Context, index uint64)
}

// Exchange is one node's end of all calls.
type Exchange struct {
	mesh     *mesh.Mesh
	self     mesh.Peer
	log      atomic.Pointer[Log]
	server   *grpc.Server
	handlers sync.Map // by a method's full name, of handler
	removed  chan struct{}
	removal  sync.Once

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn // nil once closed
}

// Open starts to take calls. Until a method is served, its callers see this node as down.
func Open(m *mesh.Mesh) *Exchange {
	x := &Exchange{mesh: m, self: m.Self(), conns: map[string]*grpc.ClientConn{}, removed: make(chan struct{})}
	// The connections are TLS already, and name their peer.
	x.server = grpc.NewServer(grpc.UnknownServiceHandler(x.dispatch), grpc.MaxRecvMsgSize(maxMessage),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingEvery, Timeout: pingEvery}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2, PermitWithoutStream: true}))
	for _, protocol := range []mesh.Protocol{mesh.Calls, mesh.Join} {
		listener := m.Listen(protocol, nil)
		go func() { _ = x.server.Serve(listener) }() // Serve ends only with the listener
	}
	return x
}

// Follow sets the log whose index goes with each call and answer.
func (x *Exchange) Follow(log Log) { x.log.Store(&log) }

// Removed is closed once a member has reported that this node is removed from the cluster.
func (x *Exchange) Removed() <-chan struct{} { return x.removed }

func (x *Exchange) index() uint64 {
	if log := x.log.Load(); log != nil {
		return (*log).Index()
	}
	return 0
}

func (x *Exchange) reach(ctx context.Context, index uint64) {
	if log := x.log.Load(); log != nil {
		(*log).Reach(ctx, index)
	}
}

func connect(dial func(context.Context) (*mesh.Conn, error)) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///torpor",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := dial(ctx)
			if err != nil {
				return nil, err
			}
			return conn, nil
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableServiceConfig(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery, Timeout: pingEvery / 2}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: 3 * time.Second,
		}))
}

func (x *Exchange) conn(id string) (conn *grpc.ClientConn, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.conns == nil {
		return nil, errors.New("this node is shutting down")
	}
	conn = x.conns[id]
	if conn != nil {
		return conn, nil
	}
	conn, err = connect(func(ctx context.Context) (*mesh.Conn, error) {
		conn, err := x.mesh.Dial(ctx, id, mesh.Calls)
		if errors.Is(err, mesh.ErrRemoved) {
			x.removal.Do(func() { close(x.removed) })
		}
		return conn, err
	})
	if err == nil {
		x.conns[id] = conn
	}
	return conn, err
}

// Forget stops trying to reach a node.
func (x *Exchange) Forget(id string) {
	x.mu.Lock()
	conn := x.conns[id]
	delete(x.conns, id)
	x.mu.Unlock()
	if conn != nil {
		_ = conn.Close() // Close fails only when repeated
	}
}

// Close ends every call in both directions.
func (x *Exchange) Close() (err error) {
	x.server.Stop()
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, conn := range x.conns {
		err = errors.Join(err, conn.Close())
	}
	x.conns = nil
	return err
}
