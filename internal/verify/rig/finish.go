package rig

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

func (n *Node) finish() {
	if len(n.runs) > 0 && n.Daemon().Running() {
		n.Shutdown()
	} else if len(n.runs) > 0 && n.Daemon().Wait() > 0 {
		n.t.Errorf("the node exited by itself with status %d", n.Daemon().Wait())
	}
	n.client.CloseIdleConnections()
	if !n.sharesMark {
		n.checkNothingRuns()
	}
	n.cgroup.remove(n.t)
	n.checkNoOverlap()
	log := n.Log()
	if strings.Contains(log, "WARNING: DATA RACE") {
		n.t.Error("the race detector fired in the daemon")
	}
	if n.Token != "" && strings.Contains(log, n.Token) {
		n.t.Error("the admin token is in the daemon's log")
	}
	if n.t.Failed() {
		const shown = 24 << 10
		if race := strings.Index(log, "WARNING: DATA RACE"); race >= 0 {
			log = log[race:min(len(log), race+shown)]
		}
		n.t.Logf("the node's log:\n%s", log[max(0, len(log)-shown):])
	}
}

func (n *Node) checkNothingRuns() {
	if eventually(func() bool { return len(WithEnv(n.t, n.mark())) == 0 }) {
		return
	}
	left := WithEnv(n.t, n.mark())
	n.t.Errorf("the node left processes behind: %v", left)
	for _, pid := range left {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have exited since
	}
}

// checkNoOverlap fails any test in which two copies of an app ran on one data folder.
func (n *Node) checkNoOverlap() {
	journals, err := filepath.Glob(filepath.Join(n.Data, "hosts", "*", "data", "journal"))
	Must(n.t, err)
	for _, journal := range journals {
		text, err := os.ReadFile(journal)
		Must(n.t, err)
		if strings.Contains(string(text), "overlap") {
			n.t.Errorf("two copies of an app ran on one data folder: %s", strings.Fields(string(text)))
		}
	}
}
