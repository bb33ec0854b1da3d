//go:build guest

package inside

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/guest"
	"torpor/internal/verify/rig"
)

// useSwap gives the guest so many MiB of swap until the test ends.
func useSwap(t *testing.T, amount int) {
	t.Helper()
	run(t, "mkswap", guest.SpareDisk, strconv.Itoa(amount<<10))
	run(t, "swapon", guest.SpareDisk)
	t.Cleanup(func() { run(t, "swapoff", guest.SpareDisk) })
}

// machineMemory returns a line of /proc/meminfo in bytes.
func machineMemory(t *testing.T, name string) int {
	t.Helper()
	_, rest, _ := strings.Cut(read(t, "/proc/meminfo"), name+":")
	return number(t, strings.Fields(rest)[0]) << 10
}

func megabytes(bytes int) string { return fmt.Sprintf("%.2f MB", float64(bytes)/1e6) }

func (c cgroup) memory(t *testing.T) int {
	t.Helper()
	return number(t, c.read(t, "memory.current"))
}

func (c cgroup) describe(t *testing.T) string {
	t.Helper()
	text := megabytes(c.memory(t)) + " ("
	for _, name := range []string{"kernel", "pagetables", "kernel_stack", "slab_reclaimable", "slab_unreclaimable", "anon", "file", "swapcached"} {
		text += name + " " + megabytes(c.counter(t, "memory.stat", name)) + ", "
	}
	return text + "in swap " + megabytes(number(t, c.read(t, "memory.swap.current"))) + ")"
}

func (h host) hibernate(t *testing.T) {
	t.Helper()
	run(t, "torpor", "host", "hibernate", string(h))
	rig.Equal(t, "the state of "+string(h), h.report(t).State, "hibernated")
}

// timed returns how long a page takes.
func (h host) timed(t *testing.T, path string) time.Duration {
	t.Helper()
	began := time.Now()
	h.get(path).Is(t, http.StatusOK)
	return time.Since(began).Round(time.Millisecond)
}

// measuredRun is one start of an app, and the hibernations that follow it.
type measuredRun struct {
	cold, awake time.Duration
	// thaws and majorFaults have an entry for each hibernation.
	thaws       []time.Duration
	majorFaults []int
	mostMemory  int
}

func median[T int | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func (h host) measureRun(t *testing.T, path string) (m measuredRun) {
	t.Helper()
	const hibernations = 6
	m.cold = h.timed(t, path)
	// Each worker of a pre-forking server does some of its loading at its first request.
	var awake []time.Duration
	for range 5 {
		awake = append(awake, h.timed(t, path))
	}
	m.awake = median(awake)
	pid, group := h.report(t).PID, h.cgroup(t)
	t.Logf("awake: %s", group.describe(t))
	for range hibernations {
		began := time.Now()
		h.hibernate(t)
		t.Logf("hibernated in %s: %s", time.Since(began).Round(time.Millisecond), group.describe(t))
		m.mostMemory = max(m.mostMemory, group.memory(t))
		before := group.counter(t, "memory.stat", "pgmajfault")
		m.thaws = append(m.thaws, h.timed(t, path))
		m.majorFaults = append(m.majorFaults, group.counter(t, "memory.stat", "pgmajfault")-before)
	}
	rig.Equal(t, "the process", h.report(t).PID, pid)
	t.Logf("cold %s, awake %s, thaws %s with %d major faults", m.cold, m.awake, m.thaws, m.majorFaults)
	return m
}

func measureApp(t *testing.T, build, name, path string) {
	const memoryTarget, speedTarget = 2_000_000, 10
	awaitNode(t)
	useSwap(t, 1024)
	h := deployBuild(t, build, name)
	run(t, "torpor", "host", "sleep", string(h))
	// This start finds its files in the page cache, which a hibernation empties.
	ahead := h.measureRun(t, path)

	run(t, "torpor", "host", "sleep", string(h))
	point := filepath.Join(guest.Failpoints, "no-fetch-ahead@"+string(h))
	rig.Must(t, os.WriteFile(point, nil, 0o644))
	t.Log("without fetching ahead")
	plain := h.measureRun(t, path)
	rig.Must(t, os.Remove(point))

	if ahead.mostMemory >= memoryTarget {
		t.Errorf("the hibernated host had %s; the target is under %s", megabytes(ahead.mostMemory), megabytes(memoryTarget))
	}
	cold := min(ahead.cold, plain.cold)
	for which, thaw := range map[string]time.Duration{"the first thaw": ahead.thaws[0], "a later thaw": median(ahead.thaws[1:])} {
		if thaw*speedTarget > cold {
			t.Errorf("%s took 1/%.1f of a cold start; the target is 1/%d", which, float64(cold)/float64(thaw), speedTarget)
		}
	}
	rig.Equal(t, "fetching ahead saves most major faults", 2*median(ahead.majorFaults[1:]) < median(plain.majorFaults[1:]), true)
}

func TestSwapTakesTheMemoryOfDjango(t *testing.T) {
	measureApp(t, djangoBuild(t, documented(t, "Django", "toml")), "shop", "/admin/login/")
}

func TestSwapTakesTheMemoryOfGitea(t *testing.T) {
	measureApp(t, giteaBuild(t), "git", "/user/login")
}

func TestSwapTakesTheMemoryOfNodeRED(t *testing.T) {
	awaitNode(t)
	measureApp(t, nodeREDBuild(t), "flows", "/auth/login")
}
