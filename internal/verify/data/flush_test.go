//go:build full

package data

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/verify/rig"
)

// flushes counts the calls by which the daemon and its children flush anything during work. It needs strace.
func flushes(t *testing.T, n *rig.Node, work func()) (ofFiles, ofDisks int) {
	t.Helper()
	out := filepath.Join(t.TempDir(), "calls")
	tracer := rig.Spawn(t, exec.Command("strace", "-f", "-e", "trace=fsync,fdatasync,syncfs", "-o", out, "-p", strconv.Itoa(n.Daemon().PID())))
	rig.Await(t, "strace to attach", func() bool { return !tracer.Running() || strings.Contains(tracer.Stderr.String(), "attached") })
	rig.Contains(t, tracer.Stderr.String(), "attached")
	work()
	tracer.Signal(syscall.SIGINT)
	tracer.Wait()
	calls := readFile(t, out)
	return strings.Count(calls, "sync("), strings.Count(calls, "syncfs(")
}

func TestAStopFlushesNoUnchangedFile(t *testing.T) {
	rig.NeedRoot(t, "it traces the daemon")
	n := start(t)
	folder := rig.Dir(t)
	for i := range 5000 {
		writeFile(t, fmt.Sprintf("%s/%d/%d", folder, i%50, i), strconv.Itoa(i))
	}
	s := deploy(t, n, ledger(t)).sibling(bob, "--import", folder)
	s.add(mainDB, "row")
	s.sleep()
	ofFiles, ofDisks := flushes(t, n, func() {
		s.hasFile("7/7", "7")
		s.sleep()
	})
	within(t, "flushes of a file", ofFiles, 1, 25)
	rig.Equal(t, "flushes of a whole disk", ofDisks, 0)
}
