package accesslog

import (
	"bytes"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Stdout is the path that stands for standard output.
const Stdout = "-"

// olderSuffix is none that logrotate gives, so the two never overwrite each other's files.
const olderSuffix = ".old"

// file is where the lines go. It follows its path, so whoever renames or removes it need send no signal.
type file struct {
	path string
	// maxBytes bounds the file, and so too the older one.
	maxBytes int64
	// open is nil after a failure to open the path.
	open *os.File
}

func openFile(path string, maxBytes int64) (*file, error) {
	f := &file{path: path, maxBytes: maxBytes}
	if path != Stdout {
		return f, f.reopen()
	}
	// A write to a broken pipe ends the process only if it is on descriptor 1 or 2.
	fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	f.open = os.NewFile(uintptr(fd), "standard output")
	return f, nil
}

func (f *file) reopen() (err error) {
	f.close()
	// Without O_NONBLOCK, opening a named pipe would wait for a reader.
	f.open, err = os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|unix.O_NONBLOCK, 0o600)
	return err
}

func (f *file) close() {
	if f.open != nil {
		_ = f.open.Close() // each write has reported its own failure
		f.open = nil
	}
}

// follow opens the path again if it no longer names the open file.
func (f *file) follow() error {
	if f.path == Stdout {
		return nil
	}
	named, namedErr := os.Stat(f.path)
	opened, openedErr := f.open.Stat()
	if namedErr == nil && openedErr == nil && os.SameFile(named, opened) {
		return nil
	}
	return f.reopen()
}

// write returns how many bytes of whole lines it has written.
func (f *file) write(lines []byte) (int, error) {
	if err := f.follow(); err != nil {
		return 0, err
	}
	if err := f.makeSpace(int64(len(lines))); err != nil {
		return 0, err
	}
	n, err := f.open.Write(lines)
	whole := bytes.LastIndexByte(lines[:n], '\n') + 1
	if whole < n {
		err = errors.Join(err, f.takeBack(int64(n-whole)))
	}
	return whole, err
}

// makeSpace rotates only a plain file. A link may lead to one that is not the log's to rename, as /dev/stdout does.
func (f *file) makeSpace(needed int64) error {
	if f.path == Stdout {
		return nil
	}
	info, err := os.Lstat(f.path)
	if err != nil || !info.Mode().IsRegular() || info.Size()+needed <= f.maxBytes {
		return nil
	}
	if err := os.Rename(f.path, f.path+olderSuffix); err != nil {
		return err
	}
	return f.reopen()
}

// takeBack removes the half of a line that a full disk has left, which would spoil the next.
func (f *file) takeBack(count int64) error {
	info, err := f.open.Stat()
	if err != nil || f.path == Stdout || !info.Mode().IsRegular() {
		return err
	}
	return f.open.Truncate(max(info.Size()-count, 0))
}
