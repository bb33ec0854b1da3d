package usage

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/usage"
	"torpor/internal/storage/ledger"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

const bodyBytes = 1000

// echo sends requests through the edges in turn.
func echo(requests int, edges ...*rig.Node) error {
	body := strings.Repeat("x", bodyBytes)
	for i := range requests {
		if reply := edges[i%len(edges)].Post(ada, "/echo", body); reply.Body != body {
			return fmt.Errorf("request %d got %v", i, reply)
		}
	}
	return nil
}

// inStore reads the ledger itself, since a report would have the nodes send what they have.
func inStore(t *testing.T, c *rig.Cluster) func() usage.Counts {
	book := ledger.New(storetest.Open(t, c.Store), rig.ClusterKey(t, c.Nodes[0].Data))
	return func() (sum usage.Counts) {
		now := usage.At(time.Now())
		span := usage.Span{From: now - usage.OneDay, To: now + usage.OneDay}
		view, err := book.Open(t.Context(), now)
		rig.Must(t, err)
		for r, err := range view.Records(t.Context(), span, ada) {
			rig.Must(t, err)
			sum.Add(r.Total(span).Counts)
		}
		return sum
	}
}

// The nodes send and fold several times a second, unless TORPOR_USAGE_REAL_PACE is set.
func TestKnownLoadIsCountedOnceAcrossAMoveAKillAndARecovery(t *testing.T) {
	t.Parallel()
	var opts rig.Options
	if os.Getenv("TORPOR_USAGE_REAL_PACE") == "" {
		opts = hurried(t)
	}
	c := rig.Found(t, opts, "c1", "control,worker,edge")
	c1, w1, e1 := c.Nodes[0], c.Join("w1", "worker,edge"), c.Join("e1", "edge")
	c1.Run("deploy", c1.Folder(rig.App{}))
	c1.Run("host", "create", ada, "--app", "app", "--node", "c1")
	stored := inStore(t, c)

	// The host is awake at most from the first request on, and at least while the test knows it to serve.
	began := time.Now()
	rig.Must(t, echo(1, c1))
	serving := time.Now()
	rig.Must(t, echo(99, c1, w1, e1))
	load := rig.Background(func() error { return echo(300, c1, w1, e1) })
	served := time.Since(serving)
	c1.Run("host", "move", ada, "--node", "w1")
	rig.Must(t, echo(1, w1))
	serving = time.Now()
	rig.Must(t, load())
	rig.Must(t, echo(99, c1, w1, e1))
	rig.Await(t, "the nodes to store their usage unasked", func() bool { return stored().BytesOut >= 500*bodyBytes })
	rig.Equal(t, "the stored requests", stored().Requests, 500)
	served += time.Since(serving)
	moved := wholeUsage(t, e1, ada)
	between(t, "awake seconds across the move", moved.AwakeSeconds, served.Seconds(), time.Since(began).Seconds())

	// What the killed node has not stored is the only usage that may be lost.
	rig.Must(t, echo(4, w1))
	rig.Must(t, echo(100, c1, e1))
	w1.Kill()
	rig.Contains(t, strings.Join(usageOf(c1, ada).Incomplete, "\n"), "w1")
	rig.Contains(t, c1.Run("usage", "--csv", "--from", yesterday), ada)
	rig.Contains(t, c1.Refuses("unavailable", "usage", "--strict"), "incomplete", "w1")
	rig.Contains(t, e1.Call(http.MethodGet, "/v1/usage?format=csv", "").Is(t, http.StatusOK).Header.Get("Torpor-Incomplete"), "w1")
	w1.Restart()
	rig.Must(t, echo(96, c1, w1, e1))
	c1.Run("host", "sleep", ada)

	got := wholeUsage(t, c1, ada).Usage
	between(t, "requests", float64(got.Requests), 696, 700)
	between(t, "bytes in", float64(got.BytesIn), 696*bodyBytes, 700*bodyBytes)
	between(t, "bytes out", float64(got.BytesOut), 696*bodyBytes, 700*bodyBytes)
	between(t, "awake seconds", got.AwakeSeconds, moved.AwakeSeconds, time.Since(began).Seconds())

	e1.Shutdown()
	w1.Shutdown()
	c1.Kill()
	heir := c.Prepare("heir", "control,worker,edge")
	heir.Recover("--name", "heir", "--store", c.Store, "--key", filepath.Join(c1.Data, "cluster.key")).Exits(t, 0)
	heir.Restart()
	recovered := wholeUsage(t, heir, ada).Usage
	// The old holder may have compacted the host's history since.
	recovered.StoredBytes = got.StoredBytes
	rig.Equal(t, "the usage after a recovery", recovered, got)
}

// procUsage reads a process's CPU time and its own resident memory.
func procUsage(t *testing.T, pid int) (cpuSeconds, memory float64) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	rig.Must(t, err)
	var user, system, size, resident, shared float64
	fields := strings.Fields(string(stat)[strings.LastIndexByte(string(stat), ')')+1:])
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	rig.Must(t, err)
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	rig.Must(t, err)
	_, err = fmt.Sscan(string(statm), &size, &resident, &shared)
	rig.Must(t, err)
	return (user + system) / 100, (resident - shared) * float64(os.Getpagesize())
}

func TestCPUAndMemoryAreTheKernelsAndHibernationIsFree(t *testing.T) {
	for name, opts := range map[string]rig.Options{"by default": {}, "with no cgroups": {NoCgroups: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := rig.Start(t, opts)
			n.Deploy(rig.App{}, ada)
			n.Post(ada, "/spin", "").Is(t, http.StatusOK)
			pid := n.Processes(ada)[0]
			rig.Await(t, "the app to use the CPU", func() bool {
				cpu, _ := procUsage(t, pid)
				return cpu >= 0.3
			})
			cpuBefore, memoryBefore := procUsage(t, pid)
			first := usageOf(n, ada).Usage
			n.Run("host", "hibernate", ada)
			cpu, memoryAfter := procUsage(t, pid)
			hibernated := usageOf(n, ada).Usage
			between(t, "CPU seconds while it runs", first.CPUSeconds, cpuBefore, hibernated.CPUSeconds)
			// The kernel rounds each of a process's two times down to a hundredth, and a cgroup also has the start's own work.
			between(t, "CPU seconds", hibernated.CPUSeconds, cpu, cpu*1.02+0.1)
			between(t, "mean memory", float64(first.MemoryByteSeconds)/first.AwakeSeconds, memoryBefore/2, 2*max(memoryBefore, memoryAfter))
			still := usageOf(n, ada).Usage
			rig.Equal(t, "awake seconds in hibernation", still.AwakeSeconds, hibernated.AwakeSeconds)
			rig.Equal(t, "memory in hibernation", still.MemoryByteSeconds, hibernated.MemoryByteSeconds)
			rig.Equal(t, "the state", n.Host(ada).State, "hibernated")

			// A command that has come and gone between two readings counts too.
			n.Run("host", "stop", ada)
			before := usageOf(n, ada).CPUSeconds
			var ticks float64
			_, err := fmt.Sscan(n.Run("exec", ada, "--", "/bin/sh", "-c", burn), &ticks)
			rig.Must(t, err)
			between(t, "CPU seconds of a command", usageOf(n, ada).CPUSeconds-before, ticks/100, ticks/100+0.3)
		})
	}
}

// burn spins until it has had a tenth of a second, and prints its ticks.
const burn = `while read -r line < /proc/self/stat; set -- $line; [ $((${14} + ${15})) -lt 10 ]; do :; done; echo $((${14} + ${15}))`
