package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/batch"
)

const (
	// dirCalls bounds the threads that a hung disk can take.
	dirCalls = 256
	// dirGrace is how long a cancelled call gets to return, before its caller stops waiting for it.
	dirGrace = time.Second
)

var errRootGone = errors.New("the directory was unmounted, moved, removed or replaced; put it back and restart the node")

// dir is a store in a directory. Every path is resolved from the handle, so
// nothing is ever written to whatever has taken the directory's place.
type dir struct {
	path     string
	root     *os.File
	handle   syscall.RawConn // keeps the descriptor open under a call that outlives Close
	identity unix.Stat_t
	slots    chan struct{}
	swept    atomic.Pointer[time.Time]
	flush    func(*os.File) error
	flushes  batch.Group[inode, struct{}]
}

func openDir(path string, create bool) (*dir, error) {
	if create {
		if err := makeRoot(path); err != nil {
			return nil, err
		}
	}
	root, err := openFolder(unix.AT_FDCWD, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("the directory does not exist; mount it or put it back (it is made only at a cluster's first start)")
	}
	if err != nil {
		return nil, err
	}
	d := &dir{path: path, root: root, slots: make(chan struct{}, dirCalls), flush: (*os.File).Sync}
	d.handle, err = root.SyscallConn()
	if err == nil {
		err = unix.Fstat(fd(root), &d.identity)
	}
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return d, nil
}

func makeRoot(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeRoot(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

func (d *dir) Close() error { return d.root.Close() }

// inPlace fails unless the path still leads to the open directory. The handle
// pins the inode, so no other directory can be given its number.
func (d *dir) inPlace() error {
	var now unix.Stat_t
	err := uninterrupted(func() error { return unix.Stat(d.path, &now) })
	switch {
	case absent(err):
		return errRootGone
	case err != nil:
		return fmt.Errorf("stat the directory: %w", err)
	case now.Dev != d.identity.Dev || now.Ino != d.identity.Ino:
		return errRootGone
	}
	return nil
}

// withRoot runs work, and checks before and after that the root is in place. A failed
// second check replaces work's result: "absent" and "done" mean nothing in a
// directory that has gone.
func (d *dir) withRoot(work func(root int) error) error {
	if err := d.inPlace(); err != nil {
		return err
	}
	var result error
	if err := d.handle.Control(func(root uintptr) { result = work(int(root)) }); err != nil {
		return errClosed
	}
	if err := d.inPlace(); err != nil {
		return err
	}
	return result
}

// call runs work on another goroutine, since a system call on a hung disk
// cannot be interrupted. What work writes may be read only after a nil result.
func (d *dir) call(ctx context.Context, limit time.Duration, work func(ctx context.Context, root int) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := withTimeout(ctx, limit)
	defer cancel()
	select {
	case d.slots <- struct{}{}:
	case <-ctx.Done():
		return contextError(ctx)
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-d.slots }()
		done <- d.withRoot(func(root int) error { return work(ctx, root) })
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(dirGrace):
		return contextError(ctx)
	}
}

func fd(f *os.File) int { return int(f.Fd()) }

func openAt(parent int, name string, flags int) (*os.File, error) {
	var opened int
	err := uninterrupted(func() (err error) {
		opened, err = unix.Openat(parent, name, flags|unix.O_CLOEXEC, 0o600)
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(opened), name), nil
}

func openFolder(parent int, name string) (*os.File, error) {
	if name == "" {
		name = "."
	}
	return openAt(parent, name, unix.O_RDONLY|unix.O_DIRECTORY)
}

func statAt(parent int, name string) (stat unix.Stat_t, err error) {
	err = uninterrupted(func() error { return unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) })
	return stat, err
}

// release closes a file that was only read, or has been flushed.
func release(f *os.File) { _ = f.Close() }

func absent(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// uninterrupted repeats a system call that a signal cut short, as happens on
// network and FUSE file systems.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
