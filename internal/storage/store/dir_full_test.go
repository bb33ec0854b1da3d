//go:build full

package store_test

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func TestAFolderOf100000ObjectsListsInOrder(t *testing.T) { listsInOrder(t, 100_000) }

func TestAFullOrUnmountedDiskFailsCallsAndKeepsNoScraps(t *testing.T) {
	const inside = "STORE_TEST_OWN_MOUNTS"
	if os.Getenv(inside) == "" {
		// The test runs again in a mount namespace that ends with it.
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inside+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if os.Getuid() != 0 {
			cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
			cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
			cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
		}
		if output, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS")) {
			t.Fatalf("%v (it needs root, or user namespaces)\n%s", err, output)
		}
		return
	}
	root := t.TempDir()
	must(t, syscall.Mount("store", root, "tmpfs", 0, "size=1m"))
	s := storetest.Open(t, store.DirURL(root))
	must(t, store.Enroll(t.Context(), s, first))
	says(t, s.Put(t.Context(), "big", make([]byte, 2<<20)), "no space")
	wantEntries(t, root, "enrollments")
	must(t, store.Check(t.Context(), s))

	must(t, syscall.Unmount(root, syscall.MNT_DETACH))
	allSay(t, s, "unmounted")
	wantEntries(t, root)
}
