package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// createTree makes every name, private, and each file as one hole.
func createTree(ctx context.Context, root *os.Root, items []*item) error {
	for _, it := range items {
		if err := errors.Join(ctx.Err(), create(root, it)); err != nil {
			return err
		}
	}
	return nil
}

func create(root *os.Root, it *item) error {
	switch it.Kind {
	case Folder:
		return root.Mkdir(it.Path, 0o700)
	case Symlink:
		return root.Symlink(it.Target, it.Path)
	default:
		file, err := root.OpenFile(it.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if it.Size > 0 {
			err = file.Truncate(it.Size)
		}
		return errors.Join(err, file.Close())
	}
}

// finishTree sets times and modes. It goes from the leaves up, because a folder's mode may block access to its contents.
func finishTree(ctx context.Context, root *os.Root, items []*item) error {
	for _, it := range slices.Backward(items) {
		if err := errors.Join(ctx.Err(), setTime(root, it)); err != nil {
			return err
		}
		if it.Kind == Symlink {
			continue
		}
		if err := root.Chmod(it.Path, it.Mode); err != nil {
			return err
		}
	}
	return nil
}

// setTime does not use Root.Chtimes, which follows a symlink, and knows only the years from 1678 to 2262.
func setTime(root *os.Root, it *item) error {
	parent, err := root.Open(path.Dir(it.Path))
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }()
	when, err := unix.TimeToTimespec(it.ModTime)
	if err == nil {
		err = unix.UtimesNanoAt(int(parent.Fd()), path.Base(it.Path), []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return fmt.Errorf("set the time of %q: %w", it.Path, err)
	}
	return nil
}
