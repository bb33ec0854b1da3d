package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// scratch contains this run's programs and folders. Every user can enter it,
// because nodes and apps run under other uids.
var scratch string

// Main is the TestMain of every package that uses the rig.
func Main(m *testing.M) {
	var err error
	scratch, err = os.MkdirTemp("", "torpor-")
	if err == nil {
		err = os.Chmod(scratch, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		os.Exit(1)
	}
	code := m.Run()
	if err := RemoveAll(scratch); err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		code = 1
	}
	os.Exit(code)
}

// Dir makes a folder that every user can enter, and removes it after the test.
func Dir(t testing.TB) string {
	t.Helper()
	if scratch == "" {
		t.Fatal("the package's TestMain must call rig.Main")
	}
	return dirIn(t, scratch, "")
}

func dirIn(t testing.TB, parent, prefix string) string {
	t.Helper()
	dir, err := os.MkdirTemp(parent, prefix)
	Must(t, err)
	Must(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() { Must(t, RemoveAll(dir)) })
	return dir
}

// RemoveAll also removes read-only folders, such as a node's builds.
func RemoveAll(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // os.RemoveAll reports what stays in the way
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// Shared returns a path for something that several tests use. It is removed at the end of the run.
func Shared(name string) string { return filepath.Join(scratch, name) }

// Visible is Dir for what hosts must see, which they do not in the machine's temporary folders.
func Visible(t testing.TB) string {
	t.Helper()
	Must(t, os.MkdirAll(visibleParent(), 0o700))
	return dirIn(t, visibleParent(), "torpor-test-")
}

// visibleParent is in an ordinary user's home, so hosts see it only because Env has it on PATH.
func visibleParent() string {
	if cache, err := os.UserCacheDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(cache, "torpor-tests")
	}
	return "/var/cache"
}

// GiveToNode lets a node that is started as Unprivileged write to a folder.
func GiveToNode(t testing.TB, dir string) {
	t.Helper()
	if os.Geteuid() == 0 {
		Must(t, os.Chown(dir, Nobody, Nobody))
	}
}
