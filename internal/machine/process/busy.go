package process

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/places"
)

func (t *Tree) ensureBusyFile() error {
	path := filepath.Join(t.spec.Run(), places.BusyName)
	// Only the host reaches the folder, but it may have several users.
	const mode = 0o666
	if info, err := os.Lstat(path); err == nil && info.Mode() == mode {
		return nil
	}
	if err := disk.RemoveAll(path); err != nil {
		return err
	}
	fd, err := t.openRunFile(places.BusyName, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY)
	if err != nil {
		return &fs.PathError{Op: "create", Path: path, Err: err}
	}
	return errors.Join(unix.Fchmod(fd, mode), unix.Fchown(fd, t.spec.Owner().UID, t.spec.Owner().GID), unix.Close(fd))
}

// openRunFile opens a file that the app controls, and follows no symlink of the app's.
func (t *Tree) openRunFile(name string, flags int) (int, error) {
	const safe = unix.O_NOFOLLOW | unix.O_CLOEXEC
	dir, err := unix.Open(t.spec.Run(), unix.O_PATH|unix.O_DIRECTORY|safe, 0)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(dir) }()
	return unix.Openat(dir, name, flags|safe, 0o600)
}

// Busy reports whether a process has locked the busy file with flock.
func (t *Tree) Busy() bool {
	t.busy.Lock()
	defer t.busy.Unlock()
	fd, err := t.openRunFile(places.BusyName, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	// Closing is not enough: a child forked meanwhile shares the lock until it execs.
	_ = unix.Flock(fd, unix.LOCK_UN)
	return errors.Is(err, unix.EWOULDBLOCK)
}
