package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// ErrLocked means that the file is already locked.
var ErrLocked = errors.New("locked")

// Lock takes an exclusive lock on the file at path, without waiting. The lock
// lasts until Close or the end of the process, and children do not inherit it.
// The caller must keep the result reachable, or the garbage collector releases the lock.
func Lock(path string) (io.Closer, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		defer func() { _ = f.Close() }()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s is %w by %s", path, ErrLocked, lockOwner(f))
		}
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	// The pid only serves the message above, so a full disk must not fail the lock.
	_ = f.Truncate(0)
	_, _ = fmt.Fprintln(f, os.Getpid())
	return lock{f}, nil
}

type lock struct{ file *os.File }

// Close unlocks first, because a child between fork and exec shares the descriptor.
func (l lock) Close() error {
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	return l.file.Close()
}

func lockOwner(f *os.File) string {
	text, _ := io.ReadAll(io.LimitReader(f, 32))
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return fmt.Sprintf("another process (pid %d)", pid)
	}
	return "another process"
}
