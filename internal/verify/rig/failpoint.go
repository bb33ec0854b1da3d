package rig

import (
	"os"
	"path/filepath"
	"time"
)

func (n *Node) failpoints() string { return filepath.Join(n.home, "failpoints") }

// Failpoint switches a failpoint on for one host.
func (n *Node) Failpoint(point, host string) (off func()) {
	n.t.Helper()
	return n.place(filepath.Join(n.failpoints(), point+"@"+host))
}

// AwaitFailpoint waits until the node has paused at a failpoint.
func (n *Node) AwaitFailpoint(point, subject string) {
	n.t.Helper()
	Await(n.t, "the failpoint "+point, func() bool { return n.Reached(point, subject) })
}

// Reached reports whether the node has paused at a failpoint.
func (n *Node) Reached(point, subject string) bool {
	_, err := os.Stat(filepath.Join(n.failpoints(), point+"@"+subject+".reached"))
	return err == nil
}

// place makes an empty file, and returns a function that removes it. The end
// of the test removes it too, so that it cannot delay the shutdown.
func (n *Node) place(path string) func() {
	n.t.Helper()
	Must(n.t, os.WriteFile(path, nil, 0o644))
	remove := func() { Must(n.t, os.RemoveAll(path)) }
	n.t.Cleanup(remove)
	return remove
}

// SetClock makes the node's wall clock show now, and run on from there.
func (n *Node) SetClock(now time.Time) {
	n.t.Helper()
	// Renamed into place, so that the node never reads half of it.
	path := filepath.Join(n.failpoints(), "clock-offset@node")
	Must(n.t, os.WriteFile(path+".new", []byte(time.Until(now).String()), 0o644))
	Must(n.t, os.Rename(path+".new", path))
}
