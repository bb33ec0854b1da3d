package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/machine/vfork"
)

const (
	// cpuPeriod is the span, in microseconds, over which [limits] cpu is measured.
	cpuPeriod = 100_000
	// daemonWeight is the daemon's share of a busy CPU, against 100 for all hosts together.
	daemonWeight = "400"
	// hostOOMScore has the kernel kill any host before the daemon.
	hostOOMScore = "500"
	// minDaemonMemory is the least that the hosts together leave to the daemon and the machine.
	minDaemonMemory = 192 << 20
)

// limit writes a tree's limits to its cgroup, as far as the controllers go.
func (s *subtree) limit(path string, limits config.Limits) error {
	var errs []error
	if s.controllers["memory"] {
		errs = append(errs, writeControl(path, "memory.oom.group", "1"))
	}
	if s.controllers["memory"] && limits.Memory > 0 {
		errs = append(errs, writeControl(path, "memory.max", strconv.FormatInt(limits.Memory, 10)), ignoreMissing(writeControl(path, "memory.swap.max", "0")))
	}
	if s.controllers["cpu"] && limits.CPU > 0 {
		errs = append(errs, writeControl(path, "cpu.max", fmt.Sprint(limits.CPU*cpuPeriod/1000, cpuPeriod)))
	}
	if s.controllers["pids"] {
		const kernelMax = 1 << 22
		errs = append(errs, writeControl(path, "pids.max", strconv.Itoa(min(processLimit(limits), kernelMax))))
	}
	return errors.Join(errs...)
}

func processLimit(limits config.Limits) int { return cmp.Or(limits.Processes, config.DefaultProcesses) }

// protectDaemon keeps a share of the memory, the CPU and the process ids from all hosts together.
func (s *subtree) protectDaemon(machineMemory int64) error {
	var errs []error
	own := filepath.Dir(s.path)
	if s.controllers["memory"] {
		memory := leastNumber(machineMemory, filepath.Join(own, "memory.max"))
		s.memory = max(memory-max(memory/10, minDaemonMemory), memory/2)
		errs = append(errs, writeControl(s.path, "memory.max", strconv.FormatInt(s.memory, 10)))
	}
	if s.controllers["cpu"] && s.leaf != "" {
		errs = append(errs, writeControl(s.leaf, "cpu.weight", daemonWeight))
	}
	if s.controllers["pids"] {
		ids := leastNumber(1<<22, "/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max", filepath.Join(own, "pids.max"))
		errs = append(errs, writeControl(s.path, "pids.max", strconv.FormatInt(ids/10*8, 10)))
	}
	return errors.Join(errs...)
}

// leastNumber passes over the files that are missing, or say "max".
func leastNumber(least int64, files ...string) int64 {
	for _, file := range files {
		text, _ := os.ReadFile(file)
		if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			least = min(least, n)
		}
	}
	return least
}

// countsProcessesApart reports whether the kernel counts each host's processes on their own. It
// counts by user, and since the version that also has cgroup.kill, by user namespace.
func (r *Runtime) countsProcessesApart() bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name) // it fails only for a bad pointer
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return r.caps.Isolated || r.caps.Sandboxed && r.sandboxes.Capabilities().Rootless && major*100+minor >= 514
}

// setLimits has a script's process take the limits that it passes on to its children.
func (t *Tree) setLimits(s *vfork.Script) {
	set := func(resource, wanted int) {
		var ours unix.Rlimit
		_ = unix.Getrlimit(resource, &ours) // it fails only for an unknown resource
		// Only root can go past the daemon's own limit, so the second call may fail.
		for _, n := range []uint64{min(uint64(wanted), ours.Max), uint64(wanted)} {
			s.Try(unix.SYS_PRLIMIT64, vfork.Int(0), vfork.Int(resource), vfork.Pointer(&unix.Rlimit{Cur: n, Max: n}))
		}
	}
	set(unix.RLIMIT_NOFILE, cmp.Or(t.spec.Config.Limits.OpenFiles, config.DefaultOpenFiles))
	processes := processLimit(t.spec.Config.Limits)
	if t.rt.cgroups.controllers["pids"] {
		// The kernel checks this limit first, but only the cgroup counts what it refuses.
		processes *= 2
	}
	if t.rt.byUser {
		set(unix.RLIMIT_NPROC, processes)
	}
}

// Unenforced names each of the tree's limits that this node cannot keep as it is written.
func (t *Tree) Unenforced() (notes []string) {
	limits, controllers := t.spec.Config.Limits, t.rt.cgroups.controllers
	if limits.CPU > 0 && !controllers["cpu"] {
		notes = append(notes, "[limits] cpu is not enforced, because the node has no cgroup v2 cpu controller")
	}
	if limits.Processes > 0 && !controllers["pids"] && !t.rt.byUser {
		notes = append(notes, "[limits] processes is not enforced, because the node has neither a cgroup v2 pids controller nor namespaces")
	}
	var ours unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &ours) == nil && uint64(limits.OpenFiles) > ours.Max {
		notes = append(notes, fmt.Sprintf("[limits] open_files may be cut to %d, the daemon's own hard limit", ours.Max))
	}
	return notes
}
