package replica

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/storage/history"
)

// lstat may be led astray by a symlink in the middle of the path. What is then read goes through the root.
func (r *Replica) lstat(name string) (stat unix.Stat_t, err error) {
	if err := unix.Lstat(r.opts.Root+"/"+name, &stat); err != nil {
		return stat, &fs.PathError{Op: "lstat", Path: name, Err: err}
	}
	return stat, nil
}

// regularStamp returns zero unless there is a regular file at the path.
func (r *Replica) regularStamp(name string) disk.Stamp {
	if stat, err := r.lstat(name); err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		return disk.StampOf(&stat)
	}
	return disk.Stamp{}
}

// openFile leaves the time of last access alone where it may, and does not block if a pipe has taken the file's place.
func (r *Replica) openFile(name string) (*os.File, error) {
	const flags = os.O_RDONLY | syscall.O_NONBLOCK
	source, err := r.root.OpenFile(name, flags|syscall.O_NOATIME, 0)
	if errors.Is(err, syscall.EPERM) {
		return r.root.OpenFile(name, flags, 0)
	}
	return source, err
}

var errNotRegular = errors.New("it is no longer a regular file")

func stampOfOpen(source *os.File) (disk.Stamp, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &stat); err != nil {
		return disk.Stamp{}, err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return disk.Stamp{}, errNotRegular
	}
	return disk.StampOf(&stat), nil
}

// rootInPlace reports whether the folders are still the ones that were attached.
func (r *Replica) rootInPlace() bool {
	opened, openedErr := r.root.Stat(".")
	found, foundErr := os.Stat(r.opts.Root)
	data, dataErr := r.lstat(history.DataFolder)
	known := r.files[history.DataFolder]
	sameData := dataErr == nil && (known == nil || known.stamp.Inode == data.Ino)
	return openedErr == nil && foundErr == nil && os.SameFile(opened, found) && sameData
}

// vanished reports an error that the path's own event will explain.
func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// list watches a folder and then reads it, so that no change falls between the two.
func (r *Replica) list(folder string) ([]string, error) {
	dir, err := r.root.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	if err := r.watcher.Add(dir, folder); err != nil {
		return nil, err
	}
	names, err := dir.Readdirnames(-1)
	for i, name := range names {
		names[i] = path.Join(folder, name)
	}
	return slices.DeleteFunc(names, r.patterns.excludes), err
}
