package cluster

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
)

const (
	raftTimeout = 5 * time.Second
	resendAfter = 100 * time.Millisecond
)

// streams gives Raft its connections. Raft's addresses are node ids, so that a node may change its network address.
type streams struct {
	net.Listener
	mesh    *mesh.Mesh
	id      string
	closing context.Context
}

func listen(closing context.Context, m *mesh.Mesh) streams {
	listener := m.Listen(mesh.Raft, func(p mesh.Peer) bool { return p.Is(state.Control) })
	return streams{Listener: listener, mesh: m, id: m.Self().ID, closing: closing}
}

type nodeAddress string

func (nodeAddress) Network() string  { return "torpor" }
func (a nodeAddress) String() string { return string(a) }

func (s streams) Addr() net.Addr { return nodeAddress(s.id) }

func (s streams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.closing, timeout)
	defer cancel()
	conn, err := s.mesh.Dial(ctx, string(address), mesh.Raft)
	if err != nil {
		return nil, err
	}
	// Raft's shutdown waits for calls to a peer that may be frozen.
	return watchedConn{conn, context.AfterFunc(s.closing, func() { _ = conn.Close() })}, nil
}

// watchedConn is a connection that is also closed when the node closes.
type watchedConn struct {
	net.Conn
	unwatch func() bool
}

func (c watchedConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}

// transport changes how Raft's own transport sends entries; see AppendEntries.
type transport struct {
	*raft.NetworkTransport
	disk *timedLog
	// replicates reports whether the given term's leader still has to send entries to the peer.
	replicates func(peer raft.ServerID, term uint64) bool
}

// AppendEntries sends no heartbeat while the disk hangs, or this leader would
// never be replaced. It also keeps trying a peer that is down, because Raft
// would back off to ten seconds and leave it waiting that long on its return.
func (t transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	heartbeat := args.PrevLogEntry == 0 && len(args.Entries) == 0
	for {
		if t.disk.hangs() {
			return errors.New("this node's disk does not answer")
		}
		err := t.NetworkTransport.AppendEntries(id, target, args, resp)
		if err == nil || heartbeat || !t.replicates(id, args.Term) {
			return err
		}
		time.Sleep(resendAfter)
	}
}
