package datafolder

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
	"torpor/internal/machine/untar"
	"torpor/internal/machine/xattr"
)

// zeros is the smallest hole that common filesystems have.
var zeros [4096]byte

func writeFile(root *os.Root, e untar.Entry, buf []byte) error {
	f, err := root.OpenFile(e.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(copySparse(f, e.Content, e.Size, buf), f.Close()); err != nil {
		return err
	}
	if err := setXattrs(root, e); err != nil {
		return err
	}
	return setTimeAndMode(root, e)
}

// setXattrs must come before the entry's mode, which may forbid it.
func setXattrs(root *os.Root, e untar.Entry) error {
	if e.Xattrs == "" {
		return nil
	}
	f, err := root.Open(e.Name)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := xattr.Write(f, e.Xattrs); err != nil {
		return fault.New(fault.Invalid, "the import is refused at %.120q: %w", e.Name, err)
	}
	return nil
}

// copySparse fills an empty file, and leaves each block of zeros a hole. The length of buf is a whole number of blocks.
func copySparse(f *os.File, content io.Reader, size int64, buf []byte) error {
	for offset := int64(0); offset < size; offset += int64(len(buf)) {
		part := buf[:min(size-offset, int64(len(buf)))]
		if _, err := io.ReadFull(content, part); err != nil {
			return err
		}
		if err := writeNonZero(f, part, offset); err != nil {
			return err
		}
	}
	return f.Truncate(size)
}

// writeNonZero makes one write for each run of blocks that are not all zeros.
func writeNonZero(f *os.File, data []byte, offset int64) error {
	start, end := 0, 0
	flush := func() error {
		_, err := f.WriteAt(data[start:end], offset+int64(start))
		return err
	}
	for block := range slices.Chunk(data, len(zeros)) {
		if bytes.Equal(block, zeros[:len(block)]) {
			if err := flush(); err != nil {
				return err
			}
			start = end + len(block)
		}
		end += len(block)
	}
	return flush()
}

func setTimeAndMode(root *os.Root, e untar.Entry) error {
	if err := setTime(root, e.Name, e.ModTime); err != nil {
		return err
	}
	return root.Chmod(e.Name, e.Mode)
}

// setTime does not use Root.Chtimes, which follows a symlink, and knows only the years from 1678 to 2262.
func setTime(root *os.Root, name string, modified time.Time) error {
	if modified.IsZero() {
		return nil
	}
	parent, err := root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }()
	when, err := unix.TimeToTimespec(modified)
	if err == nil {
		err = unix.UtimesNanoAt(int(parent.Fd()), path.Base(name), []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return fmt.Errorf("set the time of %q: %w", name, err)
	}
	return nil
}
