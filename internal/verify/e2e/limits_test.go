package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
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

func TestAMemoryLimitIsEnforcedOrTheDeploySaysThatItIsNot(t *testing.T) {
	n := start(t)
	folder := n.Folder(rig.App{Config: []string{"[limits]", `memory = "128MiB"`}})
	warnings := rig.JSON[wire.Rollout](n, "deploy", folder, "--host", ada).Warnings
	n.Get(ada, "/").Is(t, http.StatusOK)
	// tail keeps all of a stream that has no newline.
	greedy := n.Try("exec", ada, "--", "sh", "-c", "head -c 200000000 /dev/zero | tail >/dev/null")
	warned := strings.Contains(strings.Join(warnings, "\n"), "memory is not enforced")
	rig.Equal(t, "200 MB fitted in the limit", greedy.Code == 0, warned)
}

func TestAnAppIsDeletedOnlyAfterItsHosts(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	rig.Contains(t, n.Refuses("conflict", "app", "delete", "app"), "hosts")
	n.Run("host", "delete", ada, "--yes")
	n.Run("app", "delete", "app")
	n.Refuses("not-found", "host", "create", bob, "--app", "app")
}
