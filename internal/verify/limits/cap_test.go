package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"torpor/internal/verify/rig"
)

const capBytes = 256 << 20

// memoryCap limits a node, its apps and its commands to capBytes.
type memoryCap struct {
	// enter is the shell command that puts a process under the cap.
	enter string
	// peakFile is empty for a resource limit, which caps each process alone.
	peakFile string
}

// newCgroupCap makes a memory cgroup beneath the test's own, if the machine allows that.
func newCgroupCap(t *testing.T) (_ memoryCap, ok bool) {
	for _, version := range []struct{ parent, limit, swap, peak string }{
		{rig.OwnCgroup(""), "memory.max", "memory.swap.max", "memory.peak"},
		{rig.OwnCgroup("memory"), "memory.limit_in_bytes", "memory.swappiness", "memory.max_usage_in_bytes"},
	} {
		if version.parent == "" {
			continue
		}
		dir, err := os.MkdirTemp(version.parent, "limits-")
		if err != nil {
			continue
		}
		t.Cleanup(func() { rig.Await(t, "the cgroup to be empty", func() bool { return os.Remove(dir) == nil }) })
		c := memoryCap{enter: fmt.Sprintf("echo $$ >%q", filepath.Join(dir, "cgroup.procs")), peakFile: filepath.Join(dir, version.peak)}
		if _, err := os.Stat(c.peakFile); err == nil {
			rig.Must(t, os.WriteFile(filepath.Join(dir, version.limit), []byte(strconv.Itoa(capBytes)), 0))
			_ = os.WriteFile(filepath.Join(dir, version.swap), []byte("0"), 0) // a kernel without swap lacks it
			return c, true
		}
	}
	return memoryCap{}, false
}

func newResourceCap() memoryCap {
	return memoryCap{enter: fmt.Sprint("ulimit -d ", capBytes>>10)}
}

func (c memoryCap) start(t *testing.T, flags ...string) *rig.Node {
	t.Helper()
	script := fmt.Sprintf("#!/bin/sh -e\n%s\nexec %q \"$@\"\n", c.enter, rig.Production(t))
	binary := filepath.Join(rig.Dir(t), "torpor")
	// A child forked while the file is open for writing would make it "text file busy".
	syscall.ForkLock.RLock()
	err := os.WriteFile(binary, []byte(script), 0o755)
	syscall.ForkLock.RUnlock()
	rig.Must(t, err)
	return rig.Start(t, rig.Options{Binary: binary, Flags: flags, NoCgroups: true})
}

func (c memoryCap) peak(t *testing.T, n *rig.Node) int {
	t.Helper()
	if c.peakFile != "" {
		return numberIn(t, c.peakFile, `(\d+)`)
	}
	return numberIn(t, fmt.Sprintf("/proc/%d/status", n.Daemon().PID()), `VmHWM:\s*(\d+) kB`) << 10
}

func numberIn(t *testing.T, file, pattern string) int {
	t.Helper()
	text, err := os.ReadFile(file)
	rig.Must(t, err)
	number, err := strconv.Atoi(regexp.MustCompile(pattern).FindStringSubmatch(string(text))[1])
	rig.Must(t, err)
	return number
}

func TestTheCapKillsANodeWhoseLimitIsLifted(t *testing.T) {
	t.Parallel()
	overwhelm := func(t *testing.T, c memoryCap) *rig.Node {
		n := c.start(t, "--max-api-body", "1TiB")
		if reply := upload(n, "POST /v1/hosts", endlessJSON); reply.Err == nil {
			t.Fatalf("got %v", reply)
		}
		return n
	}
	t.Run("cgroup", func(t *testing.T) {
		c, ok := newCgroupCap(t)
		if !ok {
			t.Skip("this user cannot make a memory cgroup here, so the tests use a resource limit")
		}
		n := overwhelm(t, c)
		rig.Equal(t, "the exit status of a killed node", n.Daemon().Wait(), -1)
		rig.Equal(t, "the peak reached the cap", c.peak(t, n) > capBytes*9/10, true)
	})
	t.Run("resource limit", func(t *testing.T) {
		n := overwhelm(t, newResourceCap())
		rig.Equal(t, "the exit status of a node that aborts", n.Daemon().Wait(), -1)
		if !regexp.MustCompile("out of memory|cannot allocate memory").MatchString(n.Log()) {
			t.Error("the node died of something else")
		}
		n.Restart()
	})
}
