package e2e

import (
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

func TestAnAppIsDeletedOnlyAfterItsHosts(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	rig.Contains(t, n.Refuses("conflict", "app", "delete", "app"), "hosts")
	n.Run("host", "delete", ada, "--yes")
	n.Run("app", "delete", "app")
	n.Refuses("not-found", "host", "create", bob, "--app", "app")
}
