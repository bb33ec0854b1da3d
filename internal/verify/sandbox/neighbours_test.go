package sandbox

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestAHostReachesNoPortFileOrArgumentOfItsNeighbour(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		n.Deploy(app(t, nil), ada)
		theirs := app(t, []string{"port = 4444"}, "-address=:4444", "-writes=/tmp/only-bobs-argument")
		theirs.Name = "other"
		n.Deploy(theirs, bob)
		for _, path := range []string{"/tmp/secret", "/var/tmp/secret", "/dev/shm/secret", "$DATA_DIR/secret"} {
			write(n, bob, path, "bob's").Is(t, http.StatusOK)
			rig.Equal(t, "bob's own "+path, read(n, bob, path).Body, "bob's")
			refused(t, read(n, ada, path), "no such file")
		}
		echo(n, bob, "tcp", "127.0.0.1:4444", 0).Is(t, http.StatusOK)
		for _, address := range []string{"127.0.0.1:4444", n.API, n.Edge, n.Peers} {
			refused(t, echo(n, ada, "tcp", address, 0), "connection refused")
		}
		rig.Contains(t, n.Get(bob, "/arguments").Body, "only-bobs-argument")
		if seen := n.Get(ada, "/arguments").Is(t, http.StatusOK).Body; strings.Contains(seen, "only-bobs-argument") || strings.Contains(seen, "serve") {
			t.Errorf("ada sees %q", seen)
		}
		for _, path := range []string{filepath.Join(n.HostDir(bob), "secret"), filepath.Join(n.Data, "cluster.key"), filepath.Join(n.Data, "admin.token")} {
			refused(t, read(n, ada, path), "no such file")
		}
		rig.Equal(t, "the user has a name, and HOME as its home", n.Get(ada, "/user").Body, "true true")
	})
}

func TestANodeOutsideTheTemporaryFoldersHidesItsKeysAndItsStore(t *testing.T) {
	t.Parallel()
	for _, namespaces := range []bool{true, false} {
		dir := rig.Visible(t)
		rig.GiveToNode(t, dir)
		keys := []string{dir + "/profile", dir + "/token", dir + "/home/.aws/credentials", dir + "/home/.ssh/id_ed25519", dir + "/home/.docker/config.json"}
		for _, file := range append(keys, dir+"/public") {
			rig.Must(t, os.MkdirAll(filepath.Dir(file), 0o755))
			rig.Must(t, os.WriteFile(file, []byte("the operator's"), 0o644))
		}
		n := rig.Prepare(t, rig.Options{
			Unprivileged: true, Data: dir + "/node", Flags: []string{"--store", "file://" + dir + "/store"},
			Env: []string{
				"HOME=" + dir + "/home", "AWS_CONFIG_FILE=" + dir + "/profile", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=" + dir + "/token",
				"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
			},
		})
		if !namespaces {
			n.Failpoint("no-namespaces", "node")
		}
		n.Restart()
		if sandboxOf(t, n) == "none" {
			t.Skip("this kernel has no Landlock")
		}
		n.Deploy(app(t, nil), ada, bob)
		write(n, bob, "$DATA_DIR/secret", "bob's").Is(t, http.StatusOK)
		rig.Equal(t, "bob's file at its real path", read(n, bob, n.HostDir(bob)+"/secret").Body, "bob's")
		for _, path := range []string{n.HostDir(bob) + "/secret", dir + "/node/cluster.key", dir + "/store/store.json"} {
			read(n, ada, path).Is(t, http.StatusForbidden)
		}
		rig.Equal(t, "a file that is no key", read(n, ada, dir+"/public").Body, "the operator's")
		for _, path := range keys {
			if reply := read(n, ada, path); reply.Err != nil || strings.Contains(reply.Body, "the operator's") {
				t.Errorf("a host that reads %s gets %v", path, reply)
			}
		}
		n.Run("exec", ada, "--", "sh", "-ec", "echo x >/dev/null; cat /dev/null")
		for _, path := range []string{"beside-the-code", dir + "/new"} {
			write(n, ada, path, "x").Is(t, http.StatusForbidden)
		}
	}
}

func TestANodeThatCannotKeepHostsApartStartsOnlyIfToldTo(t *testing.T) {
	t.Parallel()
	n := rig.Prepare(t, rig.Options{Env: []string{"TORPOR_ALLOW_NO_ISOLATION="}})
	n.Failpoint("no-namespaces", "node")
	n.Failpoint("no-landlock", "node")
	n.Launch()
	rig.Await(t, "the node to exit", func() bool { return !n.Daemon().Running() })
	rig.Equal(t, "the exit status", n.Daemon().Wait(), 2)
	rig.Contains(t, n.Log(), "neither namespaces nor Landlock", "--allow-no-isolation")

	n.Launch("--allow-no-isolation")
	n.AwaitReady()
	rig.Equal(t, "the sandbox", sandboxOf(t, n), "none")
	n.Deploy(app(t, nil), ada)
}

func TestTwoHostsRunWithTheSameFixedPorts(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		n.Deploy(app(t, []string{"port = 80"}, "-address=:80", "-also=127.0.0.1:2380"), ada, bob)
		for _, host := range []string{bob, ada, bob} {
			rig.Equal(t, "who answers", n.Get(host, "/").Is(t, http.StatusOK).Body, host)
		}
	})
}

func TestANodeOpensALocalPortToEveryHost(t *testing.T) {
	t.Parallel()
	opened := serveEcho(t, "127.0.0.1:0")
	n := rig.Start(t, rig.Options{Flags: []string{"--local-ports", opened}})
	n.Deploy(app(t, nil), ada)
	echo(n, ada, "tcp", "127.0.0.1:"+opened, 10).Is(t, http.StatusOK)
}

func TestLocalPortsAndTheHostModeOpenTheMachinesLoopback(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		opened, closed := serveEcho(t, "127.0.0.1:0"), serveEcho(t, "127.0.0.1:0")
		n.Deploy(app(t, []string{"network.local_ports = [" + opened + "]"}), ada)
		echo(n, ada, "tcp", "localhost:"+opened, 4<<20).Is(t, http.StatusOK)
		if listener, err := net.Listen("tcp", "[::1]:0"); err == nil {
			rig.Must(t, listener.Close())
			echo(n, ada, "tcp", "[::1]:"+opened, 10).Is(t, http.StatusOK)
		}
		refused(t, echo(n, ada, "tcp", "127.0.0.1:"+closed, 0), "connection refused")

		n.Deploy(app(t, []string{`network.mode = "host"`}), ada)
		echo(n, ada, "tcp", "127.0.0.1:"+closed, 10).Is(t, http.StatusOK)
	})
}
