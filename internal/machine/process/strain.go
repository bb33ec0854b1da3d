package process

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// RefusedForks returns how many new processes and threads the tree's cgroup has refused. It is zero without the pids controller.
func (t *Tree) RefusedForks() int64 { return t.counter("pids", "pids.events", "max") }

// Throttled returns the length of the periods in which the tree has used up its [limits] cpu.
func (t *Tree) Throttled() time.Duration {
	return time.Duration(t.counter("cpu", "cpu.stat", "nr_throttled")) * cpuPeriod * time.Microsecond
}

func (t *Tree) counter(controller, file, name string) int64 {
	c, contained := t.container.(*cgroup)
	if !contained || !t.rt.cgroups.controllers[controller] {
		return 0
	}
	return c.counter(file, name)
}

// counter reads a file with a name and a number on each line. It returns zero for a cgroup that is gone.
func (c *cgroup) counter(file, name string) int64 {
	text, _ := os.ReadFile(filepath.Join(c.path, file))
	for line := range strings.Lines(string(text)) {
		if number, found := strings.CutPrefix(line, name+" "); found {
			count, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
			return count
		}
	}
	return 0
}

// FullOfProcesses reports whether RLIMIT_NPROC would refuse a fork now. Nothing counts those refusals.
func (t *Tree) FullOfProcesses() bool {
	if !t.rt.byUser || t.rt.cgroups.controllers["pids"] {
		return false
	}
	threads := 0
	if !t.rt.caps.Isolated {
		threads++ // the sandbox's first process has the same user
	}
	pids, _ := t.PIDs() // a tree that has stopped has none
	members, _ := readProcs(pids)
	for _, p := range members {
		threads += p.threads
	}
	return threads >= processLimit(t.spec.Config.Limits)
}
