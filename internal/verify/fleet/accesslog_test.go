package fleet

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/serve/edge/accesslog"
	"torpor/internal/verify/rig"
)

// requestsIn returns what a test can foresee of each line, sorted.
func requestsIn(t *testing.T, log string) string {
	t.Helper()
	var lines []string
	for line := range strings.Lines(log) {
		e := rig.Decode[accesslog.Entry](t, line)
		if e.Status != http.StatusOK {
			e.BytesOut = 0
		}
		lines = append(lines, fmt.Sprintf("%s %s %s%s %d in=%d out=%d woke=%v reason=%s", e.Client, e.Method, e.Host, e.Path, e.Status, e.BytesIn, e.BytesOut, e.Woke, e.Reason))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func TestTheEdgeThatHasTheClientLogsEachRequestOnce(t *testing.T) {
	c, c1 := found(t, everyRole, "--access-log", "-")
	dir := rig.Dir(t)
	rig.GiveToNode(t, dir)
	path := filepath.Join(dir, "access.log")
	e1 := c.Join("e1", "edge", "--access-log", path, "--trusted-proxies", "127.0.0.0/8")
	deploy(c1)
	create(c1, ada)
	create(c1, bob)
	c1.Run("host", "stop", bob)
	via := func(edge *rig.Node, method, host, target, body string) rig.Reply {
		req := edge.Request(method, host, target, body)
		req.Header.Set("X-Forwarded-For", "203.0.113.9")
		req.Header.Set("Cookie", "session=hunter2")
		return edge.Do(req)
	}
	content := func(path string) string {
		text, _ := os.ReadFile(path) // a missing file has no lines
		return string(text)
	}

	via(e1, http.MethodPost, ada, "/echo?key=hunter2", "hello").Is(t, http.StatusOK)
	rig.Await(t, "the first line", func() bool { return strings.HasSuffix(content(path), "\n") })
	rig.Must(t, os.Rename(path, path+".1"))
	e1.Daemon().Signal(syscall.SIGHUP)
	rig.Await(t, "a new file", func() bool { return exists(path) })
	via(e1, http.MethodGet, "nobody.localhost", "/", "").Is(t, http.StatusNotFound)
	via(c1, http.MethodGet, bob, "/", "").Refused(t, "stopped")
	via(e1, http.MethodPost, ada, "/echo", "hi").Is(t, http.StatusOK)
	rig.Equal(t, "dropped lines", e1.Metric("torpor_access_log_dropped_total"), 0)
	// This connection is still open at the shutdown.
	socket := e1.Request(http.MethodGet, ada, "/socket", "")
	socket.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="}}
	upgraded, err := new(http.Transport).RoundTrip(socket)
	rig.Must(t, err)
	defer func() { _ = upgraded.Body.Close() }()
	e1.Shutdown()
	c1.Shutdown()

	rig.Equal(t, "the rotated file", requestsIn(t, content(path+".1")), "203.0.113.9 POST ada.localhost/echo 200 in=5 out=5 woke=true reason=")
	rig.Equal(t, "the new file", requestsIn(t, content(path)), `127.0.0.1 GET ada.localhost/socket 101 in=0 out=0 woke=false reason=
203.0.113.9 GET nobody.localhost/ 404 in=0 out=0 woke=false reason=
203.0.113.9 POST ada.localhost/echo 200 in=2 out=2 woke=false reason=`)
	rig.Equal(t, "the holder's output", requestsIn(t, c1.Daemon().Stdout.String()), "127.0.0.1 GET bob.localhost/ 503 in=0 out=0 woke=false reason=stopped")
	if leaks := filesWith(t, dir, "hunter2"); len(leaks) > 0 {
		t.Errorf("a query or a cookie is in %v", leaks)
	}
}
