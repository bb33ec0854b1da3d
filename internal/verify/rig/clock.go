package rig

import (
	"os"
	"path/filepath"
	"time"
)

// SetClock makes the node's wall clock show now, and run on from there.
func (n *Node) SetClock(now time.Time) {
	n.t.Helper()
	// Renamed into place, so that the node never reads half of it.
	path := filepath.Join(n.failpoints(), "clock-offset@node")
	Must(n.t, os.WriteFile(path+".new", []byte(time.Until(now).String()), 0o644))
	Must(n.t, os.Rename(path+".new", path))
}
