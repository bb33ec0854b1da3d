package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
		t.Errorf("%s: %v, %v; want mode %v", path, info, err, want)
	}
}

func TestWritesReplaceKeepTheirModeAndLeaveNothingBehind(t *testing.T) {
	t.Chdir(t.TempDir())
	defer syscall.Umask(syscall.Umask(0o077))
	must(t, MkdirAll("a/b", 0o755), WriteFile("a/f", []byte("longer"), 0o600), WriteFile("a/f", []byte("new"), 0o644))
	wantMode(t, "a", 0o755)
	wantMode(t, "a/f", 0o644)
	if WriteFile("a/b", nil, 0o600) == nil || MkdirAll("a/f", 0o755) == nil {
		t.Error("a file and a folder replaced each other")
	}
	text, _ := os.ReadFile("a/f")
	if entries, _ := os.ReadDir("a"); string(text) != "new" || len(entries) != 2 {
		t.Errorf("content %q, entries %v", text, entries)
	}
}

func TestTreeWalksCopeWithPipesSymlinksAndLockedFolders(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("tree/a/b", 0o755), os.MkdirAll("kept/inner", 0o700), os.Chmod("kept", 0o750),
		os.WriteFile("tree/a/b/f", nil, 0), syscall.Mkfifo("tree/pipe", 0o600),
		os.Symlink("../../kept", "tree/a/out"), os.Symlink("loop", "tree/loop"),
		os.Chmod("tree/a/b", 0), os.Chmod("tree/a", 0o500))
	must(t, SyncTree("tree"), RemoveAll("tree"), RemoveAll("tree"))
	if err := SyncTree("tree"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("sync of a removed tree: %v", err)
	}
	wantMode(t, "kept", 0o750)
	wantMode(t, "kept/inner", 0o700)
}

func TestALockNamesItsHolderUntilReleased(t *testing.T) {
	path := t.TempDir() + "/lock"
	first, err := Lock(path)
	must(t, err)
	if _, err := Lock(path); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), fmt.Sprint("pid ", os.Getpid())) {
		t.Errorf("second lock: %v", err)
	}
	must(t, first.Close())
	second, err := Lock(path)
	must(t, err)
	must(t, second.Close())
}

func TestALockThatOutlivesItsOwnerIsWaitedFor(t *testing.T) {
	path := t.TempDir() + "/lock"
	inherited, err := Lock(path)
	must(t, err)
	owner := exec.Command("true")
	must(t, owner.Run())
	must(t, os.WriteFile(path, fmt.Appendln(nil, owner.Process.Pid), 0o600))

	time.AfterFunc(100*time.Millisecond, func() { _ = inherited.Close() })
	next, err := Lock(path)
	must(t, err)
	must(t, next.Close())
}
