package process

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Memory returns the resident memory of the tree's processes, without the pages of files and
// shared mappings, which hosts have in common. It is zero if that cannot be read.
func (t *Tree) Memory() (bytes int64) {
	if t.stopping.Err() != nil {
		return 0
	}
	members, _ := t.container.members()
	for _, p := range members {
		var size, resident, shared int64
		text, _ := os.ReadFile(procPath(p.pid, "statm"))
		if _, err := fmt.Sscan(string(text), &size, &resident, &shared); err == nil {
			bytes += (resident - shared) * int64(os.Getpagesize())
		}
	}
	return bytes
}

// MachineMemory returns the size of the machine's memory.
func MachineMemory() (int64, error) {
	var info unix.Sysinfo_t
	err := unix.Sysinfo(&info)
	return int64(info.Totalram) * int64(info.Unit), err
}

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
