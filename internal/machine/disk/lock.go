package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ErrLocked means that the file is already locked.
var ErrLocked = errors.New("locked")

// A child shares its parent's lock between fork and exec, so the lock of a
// killed owner can outlive it for a moment.
const (
	deadOwnerTimeout = 30 * time.Second
	deadOwnerRetry   = 10 * time.Millisecond
)

// Lock takes an exclusive lock on the file at path. It waits only for the lock of an owner that has ended.
// The lock lasts until Close or the end of the process, and the programs that it starts do not inherit it.
// The caller must keep the result reachable, or the garbage collector releases the lock.
func Lock(path string) (io.Closer, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := take(f); err != nil {
		_ = f.Close()
		return nil, err
	}
	// The lock holds without the pid, so a full disk must not fail it.
	_ = f.Truncate(0)
	_, _ = fmt.Fprintln(f, os.Getpid())
	return lock{f}, nil
}

func take(f *os.File) error {
	deadline := time.Now().Add(deadOwnerTimeout)
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("lock %s: %w", f.Name(), err)
		}
		owner, err := lockOwner(f)
		if err != nil {
			return fmt.Errorf("%s is %w by another process", f.Name(), ErrLocked)
		}
		ended := errors.Is(syscall.Kill(owner, 0), syscall.ESRCH)
		if !ended || time.Now().After(deadline) {
			return fmt.Errorf("%s is %w by another process (pid %d)", f.Name(), ErrLocked, owner)
		}
		time.Sleep(deadOwnerRetry)
	}
}

type lock struct{ file *os.File }

// Close unlocks first, because a child between fork and exec shares the descriptor.
func (l lock) Close() error {
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	return l.file.Close()
}

// lockOwner returns the pid that the last owner wrote into the file.
func lockOwner(f *os.File) (int, error) {
	text, err := io.ReadAll(io.NewSectionReader(f, 0, 32))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}
