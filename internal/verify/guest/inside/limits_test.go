//go:build guest

package inside

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// The scripts are in Perl, which every Debian has. Unlike Go, it does not raise its own limit on open files.
const (
	spin = `perl -e '1 while 1'`
	// openFiles prints how many of 2,000 files it could have open at once.
	openFiles = `perl -e 'while (@f < 2000 and open(my $f, "/dev/null")) { push @f, $f } print 0+@f'`
	// makeChildren prints how many of 100 children it could have at once.
	makeChildren = `perl -e 'while (@c < 100 and defined($p = fork)) { $p or sleep; push @c, $p } kill 9, @c; wait for @c; print 0+@c'`
)

// takeMemory is a script that touches so many MiB.
func takeMemory(amount int) string {
	return fmt.Sprintf(`perl -e 'push @m, "x" x (1 << 20) for 1..%d'`, amount)
}

// limited deploys a host with a low value for every limit but the CPU's.
func limited(t *testing.T, name string) host {
	t.Helper()
	return deploy(t, "shellapp", name, "[limits]", `memory = "48MiB"`, "processes = 40", `disk = "4MiB"`, "open_files = 200")
}

func TestTheDefaultsLeaveRoomForFilesProcessesAndMemory(t *testing.T) {
	awaitNode(t)
	h := plainHost(t, "roomy")
	rig.Equal(t, "open files", h.shell(t, openFiles), "2000")
	rig.Equal(t, "children", h.shell(t, makeChildren), "100")
	h.shell(t, takeMemory(64))
}

func TestTheLimitsOnFilesProcessesAndMemoryHold(t *testing.T) {
	awaitNode(t)
	h := limited(t, "limited")
	// The three standard descriptors count too.
	rig.Equal(t, "open files", h.shell(t, openFiles), "197")

	children := number(t, h.shell(t, makeChildren))
	t.Logf("with processes = 40, the app's script had %d children", children)
	rig.Equal(t, "the children are within the limit", children > 0 && children < 40, true)
	rig.Equal(t, "pids.max", h.cgroup(t).read(t, "pids.max"), "40")
	await(t, "the refused fork to be reported", func() bool { return h.report(t).Problem == "process-limit" })

	life := h.life(t)
	h.shell(t, takeMemory(16))
	rig.Equal(t, "memory.max", number(t, h.cgroup(t).read(t, "memory.max")), 48*mib)
	rig.Equal(t, "the app got 64 MiB", h.post("/run", takeMemory(64)).Status == http.StatusOK, false)
	rig.Contains(t, h.awaitFailure(t, "out-of-memory"), "[limits] memory")
	rig.Equal(t, "the app outlived its script", h.life(t) == life, false)
}

func TestTheDiskLimitHolds(t *testing.T) {
	awaitNode(t)
	h := limited(t, "hoarder")
	h.shell(t, `head -c 1M /dev/urandom >"$DATA_DIR/small"`)
	rig.Equal(t, "the problem", h.report(t).Problem, "")
	// The node may end the app before the answer.
	h.post("/run", `head -c 6M /dev/urandom >"$DATA_DIR/large"`)
	rig.Contains(t, h.awaitFailure(t, "disk-full"), "[limits] disk")
}

func TestTheCPULimitHolds(t *testing.T) {
	awaitNode(t)
	const periodMicros = 100_000
	h := deploy(t, "shellapp", "slow", "[limits]", "cpu = 0.25")
	h.post("/start", spin).Is(t, http.StatusOK)
	group := h.cgroup(t)
	stat := func(name string) int { return group.counter(t, "cpu.stat", name) }
	used, periods, throttled := stat("usage_usec"), stat("nr_periods"), stat("nr_throttled")
	await(t, "the host to be throttled 80 times", func() bool { return stat("nr_throttled") >= throttled+80 })
	cores := float64(stat("usage_usec")-used) / float64((stat("nr_periods")-periods)*periodMicros)
	t.Logf("with cpu = 0.25, a busy host used %.3f of a core", cores)
	rig.Equal(t, "the use is near the limit", cores > 0.2 && cores < 0.3, true)
	await(t, "the throttling to be reported", func() bool { return h.report(t).Problem == "cpu-limit" })
}

func TestBusyHostsShareTheCPUEvenlyHoweverManyProcessesTheyHave(t *testing.T) {
	awaitNode(t)
	const crowd, sampleMicros = 16, 8_000_000
	one, many := plainHost(t, "one"), plainHost(t, "many")
	many.post("/start", strings.Repeat(spin+" & ", crowd)).Is(t, http.StatusOK)
	one.post("/start", spin).Is(t, http.StatusOK)
	groups := [2]cgroup{one.cgroup(t), many.cgroup(t)}
	await(t, "the crowd to start", func() bool { return len(strings.Fields(groups[1].read(t, "cgroup.procs"))) > crowd })
	usage := func(i int) int { return groups[i].counter(t, "cpu.stat", "usage_usec") }
	before := [2]int{usage(0), usage(1)}
	var ofOne, ofMany int
	await(t, "the hosts to use the CPU", func() bool {
		ofOne, ofMany = usage(0)-before[0], usage(1)-before[1]
		return ofOne+ofMany >= sampleMicros
	})
	share := 100 * ofOne / (ofOne + ofMany)
	t.Logf("beside a host with %d busy processes, a host with one got %d%% of their CPU time", crowd, share)
	rig.Equal(t, "the share is about half", share >= 40 && share <= 60, true)
}
