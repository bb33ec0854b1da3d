//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// helpers is what a node has besides its daemon and its apps.
type helpers struct {
	// processes counts the daemon's children that are no app's. Each namespace of a host has one, and ends with it.
	processes int
	// memory is theirs, with shared pages divided, and their page tables.
	memory float64
	// mounts counts those of the daemon's own namespace.
	mounts int
}

func helpersOf(t *testing.T, n *rig.Node) (h helpers) {
	daemon := fmt.Sprint("/proc/", n.Daemon().PID())
	threads, err := filepath.Glob(daemon + "/task/*/children")
	rig.Must(t, err)
	for _, thread := range threads {
		children, _ := os.ReadFile(thread) // the thread may have ended
		for pid := range strings.FieldsSeq(string(children)) {
			if env, err := os.ReadFile("/proc/" + pid + "/environ"); err == nil && !strings.Contains(string(env), "TORPOR_HOST=") {
				h.processes++
				h.memory += kibibytes("/proc/"+pid+"/smaps_rollup", "Pss") + kibibytes("/proc/"+pid+"/status", "VmPTE")
			}
		}
	}
	mounts, err := os.ReadFile(daemon + "/mountinfo")
	rig.Must(t, err)
	h.mounts = strings.Count(string(mounts), "\n")
	return h
}

// kernelMemory is what the whole machine's kernel has allocated for its own objects, such as namespaces and mounts.
func kernelMemory() float64 {
	return kibibytes("/proc/meminfo", "SUnreclaim") + kibibytes("/proc/meminfo", "Percpu")
}

// kibibytes returns a size in a file of /proc as bytes, or zero if its process has ended.
func kibibytes(file, name string) (size float64) {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	_, _ = fmt.Sscan(rest, &size)
	return size * 1024
}
