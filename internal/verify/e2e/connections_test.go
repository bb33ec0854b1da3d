package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/verify/rig"
)

// begin sends the start of a request on a connection of its own, and returns a function that reads the answer.
func begin(t *testing.T, n *rig.Node, format string, args ...any) func() (status int, body string) {
	conn, err := net.Dial("tcp", n.Edge)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	rig.Must(t, conn.SetDeadline(time.Now().Add(rig.Timeout)))
	_, err = fmt.Fprintf(conn, format, args...)
	rig.Must(t, err)
	return func() (int, string) {
		res, err := http.ReadResponse(bufio.NewReader(conn), nil)
		rig.Must(t, err)
		defer func() { _ = res.Body.Close() }()
		body, err := io.ReadAll(res.Body)
		rig.Must(t, err)
		return res.StatusCode, string(body)
	}
}

func TestAHostWithAllItsConnectionsLeavesRoomForOthers(t *testing.T) {
	n := start(t, "--max-connections", "3", "--max-connections-per-host", "2")
	n.Deploy(rig.App{}, ada, bob)
	n.CloseIdleConnections()
	stream := func(host string) io.ReadCloser { return n.Stream(n.Request(http.MethodGet, host, "/events", "")) }
	first, _ := stream(ada), stream(ada)
	rig.Contains(t, n.Get(ada, "/").Refused(t, "too-many-connections").Body, "--max-connections-per-host)")
	n.Post(bob, "/rows", "saved").Is(t, http.StatusOK)

	stream(bob)
	rig.Contains(t, n.Get(bob, "/").Refused(t, "node-too-many-connections").Body, "--max-connections)")
	rig.Equal(t, "the open connections", n.Metric("torpor_edge_connections"), 3)
	rig.Must(t, first.Close())
	rig.Await(t, "room for another request", func() bool { return n.Get(ada, "/").Status == http.StatusOK })
}

func TestMoreIdleClientsThanDescriptorsStopNeitherSavingNorRaft(t *testing.T) {
	const descriptors = 256
	n := start(t, "--max-connections", "100")
	n.Deploy(rig.App{}, ada)
	rig.Must(t, unix.Prlimit(n.Daemon().PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: descriptors, Max: descriptors}, nil))
	for range descriptors {
		begin(t, n, "")
	}
	n.Run("host", "create", bob, "--app", "app")
	n.CloseIdleConnections()
	n.Post(ada, "/rows", "saved").Is(t, http.StatusOK)
	if n.Metric("torpor_edge_connections_displaced_total") == 0 {
		t.Error("no idle connection was displaced")
	}
}

func TestAStalledUploadIsCutAndItsHostSleeps(t *testing.T) {
	n := start(t, "--stall-timeout", "300ms")
	n.Deploy(rig.App{Config: []string{shortIdle}}, ada)
	status, body := begin(t, n, "POST /rows HTTP/1.1\r\nHost: %s\r\nContent-Length: 9\r\n\r\npart", ada)()
	rig.Equal(t, "the status", status, http.StatusRequestTimeout)
	rig.Contains(t, body, "--stall-timeout")
	n.AwaitState(ada, "asleep")
}

func TestARedirectToTheAppsPrivatePortComesBackToTheEdge(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	reply := n.Do(n.Request(http.MethodGet, ada+":8080", "/moved", "")).Is(t, http.StatusCreated)
	rig.Equal(t, "the location", reply.Header.Get("Location"), "http://"+ada+":8080/ping")
}
