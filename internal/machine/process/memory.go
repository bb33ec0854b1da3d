package process

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Memory returns the resident memory of the tree's processes, without the pages of files and
// shared mappings, which hosts have in common. It is zero if that cannot be read.
func (t *Tree) Memory() int64 { return t.sumMemory(residentMemory) }

// ProportionalMemory is Memory with each page counted once, though forked processes share it. It takes longer to read.
func (t *Tree) ProportionalMemory() int64 { return t.sumMemory(proportionalMemory) }

func (t *Tree) sumMemory(of func(pid int) int64) (bytes int64) {
	if t.stopping.Err() != nil {
		return 0
	}
	pids, _ := t.PIDs()
	for _, pid := range pids {
		bytes += of(pid)
	}
	return bytes
}

func residentMemory(pid int) int64 {
	var size, resident, shared int64
	text, _ := os.ReadFile(procPath(pid, "statm"))
	if _, err := fmt.Sscan(string(text), &size, &resident, &shared); err != nil {
		return 0
	}
	return (resident - shared) * int64(os.Getpagesize())
}

func proportionalMemory(pid int) int64 {
	text, _ := os.ReadFile(procPath(pid, "smaps_rollup"))
	_, rest, _ := strings.Cut(string(text), "\nPss_Anon:")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		// A process can hide its mappings from an unprivileged daemon, but not its size.
		return residentMemory(pid)
	}
	return kibibytes << 10
}

// MachineMemory returns the size of the machine's memory.
func MachineMemory() (int64, error) {
	var info unix.Sysinfo_t
	err := unix.Sysinfo(&info)
	return int64(info.Totalram) * int64(info.Unit), err
}

// HostsMemory returns the most memory that the kernel gives all hosts together.
// At that size it stalls each of them for a long time, and only then kills one.
func (r *Runtime) HostsMemory() int64 { return cmp.Or(r.cgroups.memory, r.memory) }

// OutOfMemory reports whether the memory limit killed a process of the tree.
func (t *Tree) OutOfMemory() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.outOfMemory()
}

func (t *Tree) outOfMemory() bool {
	if t.gone {
		return t.oom
	}
	return t.rt.caps.MemoryLimit && t.container.outOfMemory()
}
