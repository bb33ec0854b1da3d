package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// RemoveAll removes path and all below it, read-only folders included. It never
// follows a symlink. A missing path is not an error. The removal is durable
// once the parent is synced.
func RemoveAll(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	parent, openErr := os.OpenRoot(filepath.Dir(filepath.Clean(path)))
	if openErr != nil {
		return err
	}
	makeWritable(parent, filepath.Base(path))
	_ = parent.Close()
	return os.RemoveAll(path)
}

// makeWritable does what it can; the removal that follows reports what is left.
func makeWritable(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer func() { _ = dir.Close() }()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			makeWritable(dir, entry.Name())
		}
	}
}

// SyncTree makes every regular file and folder at or below path durable. It
// never follows a symlink below path, and leaves pipes, sockets and devices alone.
func SyncTree(path string) error {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	err = syncOpen(dir)
	if errors.Is(err, fs.ErrPermission) {
		// An app may leave a file that its own user cannot open.
		return syncFilesystem(dir)
	}
	return err
}

// SyncFilesystem makes everything on path's filesystem durable, which for
// thousands of new files is far quicker than a sync of each.
func SyncFilesystem(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(syncFilesystem(f), f.Close())
}

func syncOpen(f *os.File) error {
	info, err := f.Stat()
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return f.Sync()
	case !info.IsDir():
		return nil
	}
	entries, err := f.ReadDir(-1)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() || entry.Type().IsRegular() {
			if err := syncEntry(f, entry.Name()); err != nil {
				return err
			}
		}
	}
	return f.Sync()
}

// syncEntry opens through the folder's descriptor, so an entry that changes
// kind after the listing can neither redirect nor block the walk.
func syncEntry(dir *os.File, name string) error {
	path := filepath.Join(dir.Name(), name)
	fd, err := unix.Openat(int(dir.Fd()), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.EINTR):
		return syncEntry(dir, name)
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ELOOP):
		return nil
	case err != nil:
		return fmt.Errorf("sync %s: %w", path, err)
	}
	f := os.NewFile(uintptr(fd), path)
	return errors.Join(syncOpen(f), f.Close())
}
