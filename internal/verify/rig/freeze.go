package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Pause is SIGSTOP of the daemon alone, until resume or the end of the test.
func (n *Node) Pause() (resume func()) {
	n.t.Helper()
	daemon := n.Daemon()
	daemon.Signal(syscall.SIGSTOP)
	resume = func() { _ = daemon.cmd.Process.Signal(syscall.SIGCONT) } // it may have exited since
	n.t.Cleanup(resume)
	Await(n.t, "the daemon to be paused", func() bool { return stopped(daemon.PID()) })
	return resume
}

// Frozen reports whether the kernel keeps one of the node's app processes from running.
func (n *Node) Frozen(pid int) bool {
	return stopped(pid) || slices.ContainsFunc(n.cgroup.children(), func(dir string) bool {
		members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs")) // it may have been removed since
		events, _ := os.ReadFile(filepath.Join(dir, "cgroup.events"))
		return slices.Contains(strings.Fields(string(members)), strconv.Itoa(pid)) && strings.Contains(string(events), "frozen 1")
	})
}

func stopped(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // a process that is gone is not stopped
	return strings.Contains(string(status), "State:\tT")
}

// Paused reports whether a host has processes, and all of them are frozen.
func (n *Node) Paused(host string) bool {
	pids := n.Processes(host)
	return len(pids) > 0 && !slices.ContainsFunc(pids, func(pid int) bool { return !n.Frozen(pid) })
}
