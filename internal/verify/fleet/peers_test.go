package fleet

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/machine/hostlog"
	"torpor/internal/machine/nodedir"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/verify/rig"
)

// These mirror the leader's call, so that a test can say what no daemon would.
type (
	proposal struct {
		Call    state.Call
		Command state.Command
		Token   string
	}
	verdict struct {
		Index   uint64
		Code    fault.Code
		Message string
	}
)

type logsAsk struct {
	App   string
	Query hostlog.Query
}

var (
	propose  = rpc.Declare[proposal, verdict]("Propose", rpc.Members)
	readLogs = rpc.Declare[logsAsk, hostlog.Batch]("ReadLogs", rpc.Members)
)

func idOf(t *testing.T, n *rig.Node) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(n.Data, "node.json"))
	rig.Must(t, err)
	return rig.Decode[nodedir.Identity](t, string(text)).ID
}

// peerAs opens a cluster port with a copy of a node's certificate and address book.
func peerAs(t *testing.T, n *rig.Node) *mesh.Mesh {
	t.Helper()
	dir := filepath.Join(rig.Dir(t), "peers")
	rig.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join(n.Data, "peers"))))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	m, err := mesh.Open(mesh.Config{Listener: listener, Dir: dir, ID: idOf(t, n)})
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, m.Close()) })
	return m
}

// handshake returns a cluster port's answer to a client that trusts any server.
func handshake(t *testing.T, to *rig.Node, certs ...tls.Certificate) string {
	t.Helper()
	conn, err := tls.Dial("tcp", to.Peers, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{string(mesh.Calls)}, Certificates: certs}) //nolint:gosec // the client is what is judged
	rig.Must(t, err)
	defer func() { _ = conn.Close() }()
	rig.Must(t, conn.SetDeadline(time.Now().Add(rig.Timeout)))
	if len(certs) > 0 {
		_, err = io.WriteString(conn, "{}\n")
		rig.Must(t, err)
	}
	answer, err := io.ReadAll(conn)
	if len(answer) == 0 && err != nil {
		return err.Error()
	}
	return string(answer)
}

func TestTheClusterPortRefusesStrangersAndAWorkerThatOversteps(t *testing.T) {
	c, c1 := found(t, everyRole)
	w1 := c.Join("w1", "worker")
	c1.Deploy(rig.App{}, bob)
	host := create(c1, ada, "--node", "c1")
	addRow(t, c1, ada, "kept")
	c1.Run("node", "drain", "w1")
	ctx, cancel := context.WithTimeout(t.Context(), rig.Timeout)
	defer cancel()

	rig.Contains(t, handshake(t, c1), "certificate required")
	stranger := rig.Start(t, rig.Options{})
	foreign, err := tls.LoadX509KeyPair(filepath.Join(stranger.Data, "peers", "node.crt"), filepath.Join(stranger.Data, "peers", "node.key"))
	rig.Must(t, err)
	rig.Contains(t, handshake(t, c1, foreign), "refusal", "another cluster")

	worker, leader := peerAs(t, w1), idOf(t, c1)
	_, err = worker.Dial(ctx, leader, mesh.Raft)
	rig.Equal(t, "the answer to a worker's Raft stream", fault.CodeOf(err), fault.Unauthorized)
	calls, err := worker.Dial(ctx, leader, mesh.Calls)
	rig.Must(t, err)
	_, err = readLogs.CallOn(ctx, calls, logsAsk{App: "default/app"})
	rig.Equal(t, "the answer to a worker that asks for another's logs", fault.CodeOf(err), fault.Forbidden)

	ref := state.HostRef{Name: ada, Incarnation: host.Incarnation}
	holder := claim.Holder{Node: "c1", Enrollment: c1.Member("c1").Enrollment}
	itself := claim.Holder{Node: "w1", Enrollment: c1.Member("w1").Enrollment}
	say := func(cmd state.Command) fault.Code {
		conn, err := worker.Dial(ctx, leader, mesh.Calls)
		rig.Must(t, err)
		call := state.Call{Node: worker.Self().ID, Number: uint64(time.Now().UnixNano())}
		outcome, err := propose.CallOn(ctx, conn, proposal{Call: call, Command: cmd})
		if err != nil {
			return fault.CodeOf(err)
		}
		return outcome.Code
	}
	for _, cmd := range []state.Command{
		state.MarkGood{Host: ref, By: holder, Build: buildid.Parse(host.Build)},
		state.TakeEpoch{Host: ref, By: holder},
		state.Enqueue{Host: ref, Action: queue.Destroy, Key: "x", Purge: true},
		state.FenceNode{Node: holder, Reason: state.ByOperator},
		state.CreateHost{Host: state.HostRef{Name: cyd, Incarnation: "x"}, App: "default/app"},
		state.AddAccount{Name: "x"},
	} {
		if code := say(cmd); code != fault.Forbidden {
			t.Errorf("a worker's %T got %q", cmd, code)
		}
	}
	if say(state.TakeEpoch{Host: ref, By: itself}) == "" {
		t.Error("a worker took an epoch of another's host in its own name")
	}
	rig.Equal(t, "the answer to a worker that speaks of itself", say(state.Leave{By: itself}), "")
	hasRows(t, c1, ada, "kept")

	c1.Run("node", "remove", "w1")
	rig.Contains(t, w1.Fails(), "removed from the cluster")
	_, err = worker.Dial(ctx, leader, mesh.Calls)
	if !errors.Is(err, mesh.ErrRemoved) {
		t.Errorf("a removed node's certificate got %v", err)
	}
	w1.Launch()
	rig.Contains(t, w1.Fails(), "removed from the cluster")
}
