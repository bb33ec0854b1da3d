package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAHostsLogStaysWithinItsLimitAndKeepsTheNewestLines(t *testing.T) {
	const limit = 64 << 10
	n := start(t, "--max-log-size", "64KiB")
	n.Deploy(rig.App{Config: []string{`sidecar = ["sh", "-c", "seq 100000; exec sleep 600"]`}}, ada)
	awaitLog(t, n, ada, "100000")
	logs, err := filepath.Glob(filepath.Join(n.HostDir(ada), "..", "log*"))
	rig.Must(t, err)
	var size int64
	for _, log := range logs {
		info, err := os.Stat(log)
		rig.Must(t, err)
		size += info.Size()
	}
	if size == 0 || size > limit {
		t.Errorf("the log has %d bytes, and its limit is %d", size, limit)
	}
}

func TestAMemoryLimitHoldsForACommandBesideTheApp(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{"[limits]", `memory = "64MiB"`}}, ada)
	// tail keeps all of a stream that has no newline.
	greedy := n.Try("exec", ada, "--", "sh", "-c", "(head -c 100000000 /dev/zero; exec sleep 600) | tail >/dev/null")
	rig.Equal(t, "100 MB fitted in the limit", greedy.Code == 0, false)
	n.AwaitHost(ada, "out of memory", func(h wire.Host) bool { return h.Problem == "out-of-memory" })
}

// forker takes every free place after a request for /fork. A Go program or a shell could die of the refusal.
const forker = `#!/usr/bin/perl
use IO::Socket::INET;
$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{PORT}", Listen => 8) or die;
while ($client = $server->accept) {
	$request = do { local $/ = "\r\n\r\n"; <$client> };
	print $client "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n";
	close $client;
	while ($request =~ m{/fork} and defined($child = fork)) { $child or sleep }
}
`

func TestAHostAtItsLimitOnProcessesIsReported(t *testing.T) {
	const problem = "process-limit"
	// The kernel counts by user, and the other tests' nodes give out the default ones.
	n := start(t, "--uid-base", "1500000000")
	if !rig.Decode[wire.Node](t, n.Call(http.MethodGet, "/v1/node", "").Body).Isolated {
		t.Skip("needs root, so that the kernel counts each host's processes apart")
	}
	program := filepath.Join(rig.Dir(t), "forker")
	rig.Must(t, rig.WriteProgram(program, []byte(forker)))
	n.Deploy(rig.App{Program: program, Config: []string{"[limits]", "processes = 20"}}, ada, bob)
	n.Get(bob, "/").Is(t, http.StatusOK)
	n.Get(ada, "/fork").Is(t, http.StatusOK)
	n.AwaitHost(ada, "at its limit", func(h wire.Host) bool { return h.Problem == problem })
	awaitLog(t, n, ada, "[limits] processes (20)")
	rig.Equal(t, "the neighbour's problem", n.Host(bob).Problem, "")

	n.Run("host", "sleep", ada)
	rig.Contains(t, n.Run("host", "list", "--problem", problem), ada)
	rig.Equal(t, "hosts in trouble", n.Metric(`torpor_hosts_troubled{problem="process-limit"}`), 1)
	n.Run("host", "stop", ada)
	rig.Equal(t, "the problem of a stopped host", n.Host(ada).Problem, "")
}

func TestAnAppIsDeletedOnlyAfterItsHosts(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	rig.Contains(t, n.Refuses("conflict", "app", "delete", "app"), "hosts")
	n.Run("host", "delete", ada, "--yes")
	n.Run("app", "delete", "app")
	n.Refuses("not-found", "host", "create", bob, "--app", "app")
}
