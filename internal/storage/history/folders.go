package history

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// folders reaches the names of a copy through open folders, one step at a time,
// so that no symlink is followed and a name costs one lookup.
type folders struct {
	// open leads from the root to the folder that was last used.
	open []folder
}

type folder struct {
	path string
	file *os.File
}

// parent returns the descriptor of the folder that has name, and the name in it. It is valid until the next call.
func (f *folders) parent(name string) (fd int, base string, err error) {
	dir, err := f.reach(path.Dir(name))
	if err != nil {
		return -1, "", err
	}
	return int(dir.Fd()), path.Base(name), nil
}

func (f *folders) reach(dir string) (*os.File, error) {
	for {
		top := f.open[len(f.open)-1]
		if top.path == dir {
			return top.file, nil
		}
		rest, below := strings.CutPrefix(dir, top.path+"/")
		if !below && len(f.open) > 1 {
			_ = top.file.Close() // nothing was written through it
			f.open = f.open[:len(f.open)-1]
			continue
		}
		step, _, _ := strings.Cut(rest, "/")
		next := path.Join(top.path, step)
		fd, err := unix.Openat(int(top.file.Fd()), step, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, pathError("open", next, err)
		}
		f.open = append(f.open, folder{next, os.NewFile(uintptr(fd), next)})
	}
}

func (f *folders) close() {
	for _, dir := range f.open {
		_ = dir.file.Close() // nothing was written through it
	}
}

// rewind closes every folder but the root.
func (f *folders) rewind() {
	_, _ = f.reach(".") // the root is open
}

// link gives a file another name.
func (f *folders) link(file, name string) error {
	dir, base, err := f.parent(file)
	if err != nil {
		return err
	}
	from, err := unix.FcntlInt(uintptr(dir), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return pathError("link", name, err)
	}
	defer func() { _ = unix.Close(from) }()
	return f.at("link", name, func(to int, newBase string) error { return unix.Linkat(from, base, to, newBase, 0) })
}

// at calls do with the descriptor of name's folder, and the name in it.
func (f *folders) at(op, name string, do func(fd int, base string) error) error {
	fd, base, err := f.parent(name)
	if err != nil {
		return err
	}
	return pathError(op, name, do(fd, base))
}

func (f *folders) openFile(name string, flags int) (file *os.File, err error) {
	err = f.at("open", name, func(dir int, base string) error {
		fd, err := unix.Openat(dir, base, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
		if err == nil {
			file = os.NewFile(uintptr(fd), name)
		}
		return err
	})
	return file, err
}

// lstat reports false if there is nothing at the path.
func (f *folders) lstat(name string) (stat unix.Stat_t, found bool, err error) {
	err = f.at("lstat", name, func(dir int, base string) error { return unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW) })
	if errors.Is(err, fs.ErrNotExist) {
		return stat, false, nil
	}
	return stat, err == nil, err
}

// chmod must not be given a symlink.
func (f *folders) chmod(name string, mode uint32) error {
	return f.at("chmod", name, func(dir int, base string) error { return unix.Fchmodat(dir, base, mode, 0) })
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
