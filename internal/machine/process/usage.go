package process

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// used is what a tree is known to have used.
type used struct {
	mu sync.Mutex
	// cpu never falls. reaped is the part of it that came with the exits of the daemon's own children.
	cpu, reaped time.Duration
	memory      int64
}

// Usage returns the CPU time of all the processes that the tree has had, and the memory of those that it has.
// Once a stop has begun, the memory is the last that was seen.
func (t *Tree) Usage() (cpu time.Duration, memory int64) {
	if t.stopping.Err() == nil {
		t.readUsage()
	}
	t.used.mu.Lock()
	defer t.used.mu.Unlock()
	return t.used.cpu, t.used.memory
}

func (t *Tree) readUsage() {
	t.readCPU()
	pids, _ := t.PIDs() // a tree that has stopped has none
	measure := proportionalMemory
	if len(pids) == 1 {
		// A lone process shares no page of its own, and this reading takes far less time.
		measure = residentMemory
	}
	var memory int64
	for _, pid := range pids {
		memory += measure(pid)
	}
	if memory > 0 {
		t.used.mu.Lock()
		defer t.used.mu.Unlock()
		t.used.memory = memory
	}
}

// readCPU is exact with a cgroup. Without one it can miss the last moments of a process that no member waits for.
func (t *Tree) readCPU() {
	t.used.mu.Lock()
	// This is read before the processes, so one that exits in between is not counted twice.
	cpu := t.used.reaped
	t.used.mu.Unlock()
	if c, contained := t.container.(*cgroup); contained {
		cpu = c.cpu()
	} else if t.stopping.Err() == nil {
		running, _ := t.CPU()
		cpu += running
	}
	t.used.mu.Lock()
	defer t.used.mu.Unlock()
	t.used.cpu = max(t.used.cpu, cpu)
}

func (u *used) addReaped(cpu time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.reaped += cpu
}

// cpu returns zero for a cgroup that is gone.
func (c *cgroup) cpu() time.Duration {
	var micros int64
	text, _ := os.ReadFile(filepath.Join(c.path, "cpu.stat"))
	_, _ = fmt.Sscanf(string(text), "usage_usec %d", &micros)
	return time.Duration(micros) * time.Microsecond
}
