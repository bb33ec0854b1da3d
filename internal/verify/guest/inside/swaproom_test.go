//go:build guest

package inside

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

// heavyMiB is what a host of heavyBuild takes before it listens.
const heavyMiB = 64

func heavyBuild(t *testing.T, name, config string) string {
	t.Helper()
	script := fmt.Sprintf(`push @m, "x" x (1 << 20) for 1..%d; system "/payload/shellapp"`, heavyMiB)
	return newBuild(t, fmt.Sprintf("name = %q\nrun = [\"perl\", \"-e\", %q]\nidle = \"1h\"\n%s", name, script, config))
}

func TestSwapIsOpenToALimitedHostOnlyWhileItHibernates(t *testing.T) {
	awaitNode(t)
	useSwap(t, 1024)
	h := deployBuild(t, heavyBuild(t, "bounded", "[limits]\nmemory = \"96MiB\""), "bounded")
	life, group := h.life(t), h.cgroup(t)
	for range 2 {
		h.hibernate(t)
		t.Logf("hibernated: %s", group.describe(t))
		rig.Equal(t, "the memory has gone to swap", group.memory(t) < heavyMiB*mib/8, true)
		rig.Equal(t, "the app's life", h.life(t), life)
		rig.Equal(t, "memory.swap.max", group.read(t, "memory.swap.max"), "0")
	}
	rig.Equal(t, "the app got 128 MiB", h.post("/run", takeMemory(128)).Status == http.StatusOK, false)
	h.awaitFailure(t, "out-of-memory")
}

// Gunicorn's master kills a worker that has shown no sign of life for 30 s.
func TestSwapDoesNotMakeGunicornKillItsWorker(t *testing.T) {
	const path = "/admin/login/"
	awaitNode(t)
	useSwap(t, 1024)
	hosts := djangoHosts(t, 3)
	for _, h := range hosts {
		h.timed(t, path)
		h.hibernate(t)
	}
	time.Sleep(32 * time.Second) // the hibernation's length, not a wait for anything
	for _, h := range hosts {
		t.Logf("%s answered in %s", h, h.timed(t, path))
	}
}

func TestSwapThatIsFullFailsNoRequest(t *testing.T) {
	awaitNode(t)
	useSwap(t, heavyMiB/4)
	filler := deployBuild(t, heavyBuild(t, "heavy", ""), "filler")
	filler.hibernate(t)
	t.Logf("%s of swap is free", megabytes(machineMemory(t, "SwapFree")))
	rig.Equal(t, "swap is full", machineMemory(t, "SwapFree") < mib, true)

	// The first running host is idle for longest, so only a preference for hibernated hosts spares it.
	running := []host{addHost(t, "heavy", "running0")}
	running[0].life(t)
	kept := addHost(t, "heavy", "kept")
	life, group := kept.life(t), kept.cgroup(t)
	for range 3 {
		kept.hibernate(t)
		t.Logf("hibernated: %s", group.describe(t))
		rig.Equal(t, "the host keeps its memory", group.memory(t) > heavyMiB*mib*3/4, true)
		rig.Equal(t, "the app's life", kept.life(t), life)
	}

	kept.hibernate(t)
	for kept.report(t).State == "hibernated" {
		rig.Equal(t, "the hosts fit in the machine", len(running)*heavyMiB*mib < machineMemory(t, "MemTotal"), true)
		for _, h := range running {
			rig.Equal(t, "the state of "+string(h), h.report(t).State, "awake")
		}
		h := addHost(t, "heavy", fmt.Sprint("running", len(running)))
		h.life(t)
		running = append(running, h)
	}
	t.Logf("the hibernated host was stopped when %d others ran", len(running))
	rig.Equal(t, "room was needed", (len(running)+1)*heavyMiB*mib > machineMemory(t, "MemTotal")/2, true)
	// A running host may have followed, since the node waits only a second for a stop to free its memory.
	for _, h := range running {
		h.life(t)
	}
	rig.Equal(t, "the stopped host starts anew", kept.life(t) != life, true)
}

func djangoHosts(t *testing.T, count int) []host {
	t.Helper()
	// One worker and no migration keep the emulated starts short. The page needs no table.
	config := strings.Replace(documented(t, "Django", "toml"), `"--workers", "2"`, `"--workers", "1"`, 1)
	config = regexp.MustCompile(`(?m)^migrate .*$`).ReplaceAllString(config, `hibernate = "5m"`)
	hosts := []host{deployBuild(t, djangoBuild(t, config), "shop0")}
	for i := 1; i < count; i++ {
		hosts = append(hosts, addHost(t, "django", fmt.Sprint("shop", i)))
	}
	return hosts
}

func TestSwapKeepsFiftyDjangoHostsInTheMemoryOfTen(t *testing.T) {
	const count, path = 50, "/admin/login/"
	awaitNode(t)
	useSwap(t, 4000)
	hosts := djangoHosts(t, count)
	processes := map[host]int{}
	for _, h := range hosts {
		took := h.timed(t, path)
		processes[h] = h.report(t).PID
		t.Logf("%s started in %s, with %s", h, took, megabytes(h.cgroup(t).counter(t, "memory.stat", "anon")))
	}

	early, memory := 0, 0
	for _, h := range hosts {
		if h.report(t).State == "hibernated" {
			early++
		} else {
			h.hibernate(t)
		}
		memory += h.cgroup(t).memory(t)
	}
	swapped := machineMemory(t, "SwapTotal") - machineMemory(t, "SwapFree")
	t.Logf("the node hibernated %d by itself; all %d have %s in memory and %s in swap; the machine has %s",
		early, count, megabytes(memory), megabytes(swapped), megabytes(machineMemory(t, "MemTotal")))
	rig.Equal(t, "the hosts would not fit in memory", swapped > 2*machineMemory(t, "MemTotal"), true)

	var thaws []time.Duration
	for _, h := range hosts {
		thaws = append(thaws, h.timed(t, path))
		rig.Equal(t, "the process of "+string(h), h.report(t).PID, processes[h])
	}
	t.Logf("the answers took %s at the median: %s", median(thaws), thaws)
}
