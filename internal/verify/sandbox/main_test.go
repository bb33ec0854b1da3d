// Package sandbox checks, on the real binary, what a host can and cannot reach.
package sandbox

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const ada, bob = "ada.localhost", "bob.localhost"

func probeApp(t *testing.T) string { return rig.Program(t, "./internal/verify/sandbox/probeapp") }

func app(t *testing.T, config []string, args ...string) rig.App {
	return rig.App{Program: probeApp(t), Config: config, Args: args}
}

func sandboxOf(t *testing.T, n *rig.Node) string {
	return rig.Decode[wire.Node](t, n.Call(http.MethodGet, "/v1/node", "").Is(t, http.StatusOK).Body).Sandbox
}

// asRootAndUnprivileged runs test on a node of each kind that has namespaces.
func asRootAndUnprivileged(t *testing.T, test func(*testing.T, *rig.Node)) {
	t.Parallel()
	for name, unprivileged := range map[string]bool{"as root": false, "unprivileged": true} {
		t.Run(name, func(t *testing.T) {
			if !unprivileged {
				rig.NeedRoot(t, "the node itself must run as root")
			}
			t.Parallel()
			n := rig.Start(t, rig.Options{Unprivileged: unprivileged})
			if unprivileged && sandboxOf(t, n) != "namespaces" {
				t.Skip("this kernel gives an ordinary user no namespaces")
			}
			test(t, n)
		})
	}
}

func read(n *rig.Node, host, path string) rig.Reply {
	return n.Get(host, "/file?path="+url.QueryEscape(path))
}

func write(n *rig.Node, host, path, text string) rig.Reply {
	return n.Post(host, "/file?path="+url.QueryEscape(path), text)
}

func echo(n *rig.Node, host, network, to string, size int) rig.Reply {
	return n.Get(host, "/echo?"+url.Values{"network": {network}, "to": {to}, "size": {strconv.Itoa(size)}}.Encode())
}

func refused(t *testing.T, reply rig.Reply, why string) {
	t.Helper()
	rig.Contains(t, reply.Is(t, http.StatusForbidden).Body, why)
}

// serveEcho returns the port of a server that sends back what it gets.
func serveEcho(t *testing.T, address string) string {
	listener, err := net.Listen("tcp", address)
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			}()
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
