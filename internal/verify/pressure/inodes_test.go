package pressure

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"torpor/internal/verify/rig"
)

// litterFromOutside leaves so many inodes free, as another program on the machine might.
func litterFromOutside(t *testing.T, n *rig.Node, leave uint64) (undo func()) {
	t.Helper()
	folder, err := os.MkdirTemp(filepath.Dir(n.Data), "outside")
	rig.Must(t, err)
	var stats syscall.Statfs_t
	rig.Must(t, syscall.Statfs(folder, &stats))
	for i := leave; i < stats.Ffree; i++ {
		rig.Must(t, os.WriteFile(filepath.Join(folder, fmt.Sprint(i)), nil, 0o600))
	}
	return func() { rig.Must(t, os.RemoveAll(folder)) }
}

func TestAHostThatUsesUpTheInodesIsStoppedAlone(t *testing.T) {
	t.Parallel()
	n := onSmallDisk(t, rig.Options{})
	n.Deploy(greedy(t), culprit, ada, bob)
	n.Post(culprit, "/notes", "kept").Is(t, http.StatusOK)
	litterFromOutside(t, n, 14_000)
	check := writeSteadily(t, n)
	rig.Contains(t, isKilled(t, n, "/litter?in=tmp", "disk-full"), "reserve of 5,000 inodes")
	rig.Equal(t, "the notes", n.Get(culprit, "/notes").Is(t, http.StatusOK).Body, "kept\n")
	rig.Contains(t, isKilled(t, n, "/litter?in=data", "disk-full"), "reserve of 5,000 inodes")
	showsProblem(t, n, "disk-full")
	n.Call(http.MethodGet, "/readyz", "").Is(t, http.StatusOK)
	n.Run("host", "delete", culprit, "--purge", "--yes")
	check()
}

func TestWhenSomethingElseTakesTheInodesSleepersGoAndNoFetchTakesTheRest(t *testing.T) {
	t.Parallel()
	n := onSmallDisk(t, rig.Options{})
	n.Deploy(greedy(t), culprit, ada)
	n.Run("exec", culprit, "--", "sh", "-c", `cd "$DATA_DIR" && seq 600 | xargs touch`)
	n.Get(ada, "/").Is(t, http.StatusOK)
	n.Run("host", "sleep", culprit)
	makeRoom := litterFromOutside(t, n, 300)
	rig.Await(t, "the sleeper to be evicted", func() bool { return n.Host(culprit).State == "stored" })
	n.Get(culprit, "/").Refused(t, "wake-failed")
	rig.Contains(t, n.Host(culprit).LastFailure.Message, "inodes")

	takeBack := litterFromOutside(t, n, 100)
	rig.Contains(t, awaitReadiness(t, n, http.StatusServiceUnavailable), "out of inodes")
	rig.Equal(t, "the problem of a host that made no files", n.Host(ada).Problem, "")
	takeBack()
	makeRoom()
	n.Run("host", "wake", culprit)
}
