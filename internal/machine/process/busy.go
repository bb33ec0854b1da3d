package process

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
)

func (t *Tree) ensureBusyFile() error {
	path := filepath.Join(t.scratch("run"), busyName)
	if info, err := os.Lstat(path); err == nil && info.Mode() == 0o600 {
		return nil
	}
	if err := disk.RemoveAll(path); err != nil {
		return err
	}
	fd, err := t.openRunFile(busyName, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY)
	if err != nil {
		return &fs.PathError{Op: "create", Path: path, Err: err}
	}
	if t.rt.caps.Isolated {
		err = unix.Fchown(fd, t.uid, t.gid)
	}
	return errors.Join(err, unix.Close(fd))
}

// Busy reports whether a process has locked the busy file with flock.
func (t *Tree) Busy() bool {
	t.busy.Lock()
	defer t.busy.Unlock()
	fd, err := t.openRunFile(busyName, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	// Closing is not enough: a child forked meanwhile shares the lock until it execs.
	_ = unix.Flock(fd, unix.LOCK_UN)
	return errors.Is(err, unix.EWOULDBLOCK)
}
