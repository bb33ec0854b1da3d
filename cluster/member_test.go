package cluster

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"torpor/internal/core/buildid"
	"torpor/internal/core/config"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/network/codec"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
)

const (
	trailing = 4
	// never is a number of entries between snapshots that no test reaches.
	never = 1 << 20
)

var (
	host     = state.HostRef{Name: "notes.test", Incarnation: "life"}
	allRoles = []string{state.Control, state.Worker}
	profile  = state.Profile{Understands: codec.Capabilities()}
)

// member is a node on disk that a test can stop and start again. Its port stays open.
type member struct {
	*Node
	t       *testing.T
	ctx     context.Context
	name    string
	dir     string
	founder bool
	port    *port
	mesh    *mesh.Mesh
	stop    func()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMember(t *testing.T, name string) *member {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	m := &member{t: t, ctx: ctx, name: name, dir: filepath.Join(t.TempDir(), "raft"), port: &port{Listener: listener}}
	m.mesh, err = mesh.Open(mesh.Config{Listener: m.port, Dir: t.TempDir(), ID: name, Advertise: listener.Addr().String()})
	check(t, err)
	t.Cleanup(func() { check(t, m.mesh.Close()) })
	return m
}

// founded returns a leader with one app and one host. It takes snapshots only when told to.
func founded(t *testing.T) *member {
	t.Parallel()
	m := newMember(t, "n1")
	m.founder = true
	check(t, m.mesh.Found("cluster", allRoles, time.Hour))
	check(t, m.start(never))
	m.commit(state.Found{ClusterID: "cluster"}, state.AddRegion{Name: "east", Store: state.Store{URL: "s3://east"}}, m.enrollment(allRoles))
	m.announce(profile)
	m.commit(state.Deploy{ID: "r1", Build: state.Build{ID: buildid.Parse("b"), Config: config.Config{Name: "default/notes"}}, First: host},
		state.CompleteCreate{Host: host}, state.EndOperation{ID: 1, State: queue.Cancelled},
		state.FinishRollout{App: "default/notes", Rollout: "r1", From: rollout.Trying})
	return m
}

func (m *member) enrollment(roles []string) state.Enroll {
	return state.Enroll{Invite: m.name, Name: m.name, ID: m.name, Region: "east", Roles: roles, Profile: profile}
}

func (m *member) announce(p state.Profile) {
	m.t.Helper()
	node, _ := m.State().Node(m.name)
	m.commit(state.Announce{By: node.Holder(), Profile: p})
}

// start waits until a founder that is the only voter leads.
func (m *member) start(snapshotEvery uint64) error {
	peers := rpc.Open(m.mesh)
	n, err := Open(Config{
		Dir: m.dir, Found: m.founder, Mesh: m.mesh, Peers: peers, SnapshotEvery: snapshotEvery,
		Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	})
	if err != nil {
		return errors.Join(err, peers.Close())
	}
	m.Node, m.stop = n, sync.OnceFunc(func() {
		check(m.t, errors.Join(peers.Close(), n.Close()))
		m.port.hangUp()
	})
	m.t.Cleanup(m.stop)
	if m.founder && len(n.Voters()) == 1 {
		_, err = n.Await(m.ctx, func(*state.State) bool { return n.Leading() || n.fsm.err() != nil })
	}
	return errors.Join(err, n.fsm.err())
}

func (m *member) restart() error {
	m.stop()
	return m.start(never)
}

func (m *member) commit(cmds ...state.Command) {
	m.t.Helper()
	for _, cmd := range cmds {
		_, err := m.Propose(m.ctx, cmd)
		check(m.t, err)
	}
}
