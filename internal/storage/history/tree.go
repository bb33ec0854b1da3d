package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// maxSingleSyncs is the number of entries above which flushing the whole file
// system once is quicker than flushing each of them.
const maxSingleSyncs = 64

// createTree makes every name, empty and private. The first item is the top folder.
func createTree(ctx context.Context, root *os.Root, items []*item) error {
	top, err := root.Open(".")
	if err != nil {
		return err
	}
	names, err := top.Readdirnames(1)
	_ = top.Close()
	if len(names) > 0 {
		return fmt.Errorf("%s is not empty", root.Name())
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	for _, it := range items[1:] {
		if err := errors.Join(ctx.Err(), create(root, it)); err != nil {
			return err
		}
	}
	return nil
}

func create(root *os.Root, it *item) error {
	switch it.kind {
	case Folder:
		return root.Mkdir(it.path, 0o700)
	case Symlink:
		return root.Symlink(it.target, it.path)
	default:
		file, err := root.OpenFile(it.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return file.Close()
	}
}

// finishTree sets times and modes, and flushes. It goes from the leaves up,
// because a folder's mode may block access to its contents.
func finishTree(ctx context.Context, root *os.Root, items []*item) error {
	top, err := root.Open(".")
	if err != nil {
		return err
	}
	defer func() { _ = top.Close() }()
	syncEach := len(items) <= maxSingleSyncs
	for _, it := range slices.Backward(items) {
		if err := errors.Join(ctx.Err(), setTime(root, it)); err != nil {
			return err
		}
		if it.kind == Symlink {
			continue
		}
		file, err := root.Open(it.path)
		if err != nil {
			return err
		}
		// The top folder keeps the caller's mode unless the point has an entry for it.
		if it.path != "." || it.mode != 0 {
			err = file.Chmod(it.mode)
		}
		if err == nil && syncEach {
			err = file.Sync()
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	if syncEach {
		return nil
	}
	return os.NewSyscallError("syncfs", unix.Syncfs(int(top.Fd())))
}

// setTime does not use Root.Chtimes, which follows a symlink.
func setTime(root *os.Root, it *item) error {
	if it.modTime.IsZero() {
		return nil
	}
	parent, err := root.Open(path.Dir(it.path))
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }()
	when, err := unix.TimeToTimespec(it.modTime)
	if err == nil {
		err = unix.UtimesNanoAt(int(parent.Fd()), path.Base(it.path), []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return fmt.Errorf("set the time of %q: %w", it.path, err)
	}
	return nil
}
