package rig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// cgroup is the folder of a cgroup v2 that the rig made for one node, so that
// whatever is beneath it is that node's. It is empty where none can be made.
type cgroup string

func newCgroup(name string) cgroup {
	parent := OwnCgroup("")
	if parent == "" {
		return ""
	}
	dir := filepath.Join(parent, name)
	if os.Mkdir(dir, 0o755) != nil {
		return ""
	}
	return cgroup(dir)
}

// OwnCgroup returns the folder of the test's cgroup for a v1 controller, or that of its
// cgroup v2 if controller is empty. It returns an empty string if there is no such cgroup.
func OwnCgroup(controller string) string {
	mounts, _ := os.ReadFile("/proc/self/mountinfo") // unreadable means no cgroups
	membership, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(membership)) {
		_, own, found := strings.Cut(strings.TrimSpace(line), ":"+controller+":")
		if !found {
			continue
		}
		for mount := range strings.Lines(string(mounts)) {
			fields := strings.Fields(mount)
			v1 := strings.Contains(mount, " - cgroup ") && slices.Contains(strings.Split(fields[len(fields)-1], ","), controller)
			v2 := controller == "" && strings.Contains(mount, " - cgroup2 ")
			if v1 || v2 {
				return filepath.Join(fields[4], strings.TrimPrefix(own, fields[3]))
			}
		}
	}
	return ""
}

// children lists the cgroups beneath c, deepest first.
func (c cgroup) children() []string {
	var dirs []string
	_ = filepath.WalkDir(string(c), func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != string(c) {
			dirs = append(dirs, path)
		}
		return nil
	})
	slices.Reverse(dirs)
	return dirs
}

// remove fails the test if the node left a cgroup, and removes everything either way.
func (c cgroup) remove(t testing.TB) {
	t.Helper()
	if c == "" {
		return
	}
	if left := c.children(); len(left) > 0 {
		t.Errorf("the node left cgroups behind: %v", left)
	}
	_ = os.WriteFile(filepath.Join(string(c), "cgroup.kill"), []byte("1"), 0) // old kernels lack it
	for _, dir := range append(c.children(), string(c)) {
		if !eventually(func() bool { err := os.Remove(dir); return err == nil || os.IsNotExist(err) }) {
			t.Errorf("cannot remove the cgroup %s", dir)
		}
	}
}
