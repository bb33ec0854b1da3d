//go:build guest

package inside

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

// writer adds rows to a neighbour, one after another.
type writer struct {
	host         host
	life, daemon string
	count        atomic.Int64
	slowest      time.Duration
	end          func()
}

func writeToNeighbour(t *testing.T) *writer {
	t.Helper()
	w := &writer{host: plainHost(t, "neighbour"), daemon: unit(t, "MainPID")}
	w.life = w.host.life(t)
	var ending atomic.Bool
	var writing sync.WaitGroup
	w.end = func() {
		ending.Store(true)
		writing.Wait()
	}
	t.Cleanup(w.end)
	writing.Go(func() {
		for !ending.Load() {
			began := time.Now()
			reply := w.host.post("/rows", fmt.Sprint(w.count.Load()))
			if reply.Err != nil || reply.Status != http.StatusOK {
				t.Errorf("the neighbour's write %d failed: %v", w.count.Load(), reply)
				return
			}
			w.slowest = max(w.slowest, time.Since(began))
			w.count.Add(1)
			// Without a pause, the daemon's larger share of the CPU would starve the faulty host.
			time.Sleep(200 * time.Millisecond)
		}
	})
	w.awaitMore(t, 1)
	return w
}

func (w *writer) awaitMore(t *testing.T, writes int64) {
	t.Helper()
	goal := w.count.Load() + writes
	await(t, "the neighbour's writes", func() bool { return w.count.Load() >= goal || t.Failed() })
}

// isUnharmed ends the writes, and requires that nothing was restarted and that the store has every row.
func (w *writer) isUnharmed(t *testing.T) {
	t.Helper()
	w.awaitMore(t, 5)
	w.end()
	t.Logf("the neighbour took %d writes, the slowest in %s", w.count.Load(), w.slowest.Round(time.Millisecond))
	rig.Equal(t, "the daemon", unit(t, "MainPID"), w.daemon)
	rig.Equal(t, "the neighbour's app", w.host.life(t), w.life)
	rig.Equal(t, "the neighbour's problem", w.host.report(t).Problem, "")
	rig.Equal(t, "the node is ready", ready(), true)
	run(t, "torpor", "host", "evict", string(w.host))
	rows := strings.Fields(w.host.get("/rows").Is(t, http.StatusOK).Body)
	rig.Equal(t, "the neighbour's rows", int64(len(rows)), w.count.Load())
}

func TestANeighbourOfAHostThatLeaksMemoryFailsNoRequest(t *testing.T) {
	awaitNode(t)
	w := writeToNeighbour(t)
	leaker := plainHost(t, "leaker")
	rig.Equal(t, "the leak ended well", leaker.post("/run", takeMemory(1<<20)).Status == http.StatusOK, false)
	leaker.awaitFailure(t, "out-of-memory")
	leaker.life(t)
	w.isUnharmed(t)
}

func TestANeighbourOfAHostThatForksWithoutEndFailsNoRequest(t *testing.T) {
	awaitNode(t)
	w := writeToNeighbour(t)
	forker := plainHost(t, "forker")
	group := forker.cgroup(t)
	// The pause comes only after a refusal, and keeps 2,048 processes from taking turns on one emulated core for minutes.
	forker.post("/start", `perl -e 'defined fork or sleep 10 while 1'`).Is(t, http.StatusOK)
	await(t, "the host to reach its limit", func() bool { return number(t, group.read(t, "pids.current")) >= 2048 })
	w.awaitMore(t, 10)
	plainHost(t, "newcomer")
	processes := number(t, group.read(t, "pids.current"))
	t.Logf("the forking host has %d processes, and %d MiB", processes, number(t, group.read(t, "memory.current"))/mib)
	rig.Equal(t, "the host's processes", processes, 2048)
	// In the emulator so many processes can take longer to die than a stop waits. The command then fails, and the node tries again.
	_ = exec.Command("torpor", "host", "stop", string(forker)).Run()
	await(t, "the host to stop", func() bool {
		seen := forker.report(t)
		return seen.State == "down" && seen.Reason == "stopped"
	})
	rig.Equal(t, "its cgroup is left", group.exists(), false)
	w.isUnharmed(t)
}

func TestANeighbourOfAHostThatFillsTheDiskFailsNoRequest(t *testing.T) {
	awaitNode(t)
	// This spares the emulator most of the writing, and leaves twice the node's reserve.
	const left = 512 * mib
	var disk syscall.Statfs_t
	rig.Must(t, syscall.Statfs(data, &disk))
	run(t, "fallocate", "--length", fmt.Sprint(int64(disk.Bavail)*disk.Bsize-left), t.TempDir()+"/taken")

	w := writeToNeighbour(t)
	filler := plainHost(t, "filler")
	rig.Equal(t, "the filling ended well", filler.post("/run", `yes >"$DATA_DIR/log"`).Status == http.StatusOK, false)
	filler.awaitFailure(t, "disk-full")
	w.isUnharmed(t)
}
