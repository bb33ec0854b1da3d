package install

import (
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

// manager is the socket on which a service manager hears from a node.
type manager struct {
	t    *testing.T
	conn *net.UnixConn
}

func newManager(t *testing.T) manager {
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(rig.Dir(t), "notify")})
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return manager{t, conn}
}

func (m manager) env() []string { return []string{"NOTIFY_SOCKET=" + m.conn.LocalAddr().String()} }

func (m manager) next() string {
	m.t.Helper()
	rig.Must(m.t, m.conn.SetReadDeadline(time.Now().Add(rig.Timeout)))
	message := make([]byte, 4096)
	n, err := m.conn.Read(message)
	rig.Must(m.t, err)
	return string(message[:n])
}

const notServing = "READY=1\nSTATUS=Not serving yet: waiting for a quorum of control nodes, or for the store"

// hearsServing allows for a machine so busy that the start counts as slow.
func (m manager) hearsServing(node string) {
	m.t.Helper()
	message := m.next()
	if message == notServing {
		message = m.next()
	}
	rig.Equal(m.t, "the message", message, "READY=1\nSTATUS=Serving as "+node)
}

func TestTheServiceManagerHearsOfTheStartAndTheStopAndAppsDoNotGetItsSocket(t *testing.T) {
	t.Parallel()
	m := newManager(t)
	n := rig.Prepare(t, rig.Options{Flags: []string{"--name", "one"}, Env: m.env()})
	n.API = rig.FreeAddress(t)
	n.Launch()
	m.hearsServing("one")
	n.Call(http.MethodGet, "/readyz", "").Is(t, http.StatusOK)

	n.AwaitReady()
	n.Deploy(rig.App{}, "ada.localhost")
	env := n.Info("ada.localhost").Env
	rig.Equal(t, "the app's TORPOR_HOST", env["TORPOR_HOST"], "ada.localhost")
	rig.Equal(t, "the app's NOTIFY_SOCKET", env["NOTIFY_SOCKET"], "")

	n.Shutdown()
	rig.Contains(t, m.next(), "STOPPING=1\n")
}

func TestANodeServesThoughItsServiceManagerHasGone(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{Env: []string{"NOTIFY_SOCKET=" + filepath.Join(rig.Dir(t), "gone")}})
	n.Run("host", "list")
	n.Shutdown()
	rig.Contains(t, n.Log(), "could not notify the service manager")
}
