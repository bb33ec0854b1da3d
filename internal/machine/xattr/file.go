package xattr

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// kernelMax is the most that Linux gives of one value, or of a list of names.
const kernelMax = 64 << 10

// Present reports whether a path has any attributes, in one system call.
// Unlike Read, it needs no permission on the file. It does not follow a symlink at the path's end.
func Present(path string) (bool, error) {
	names, err := list(func(buf []byte) (int, error) { return unix.Llistxattr(path, buf) })
	return len(names) > 0, err
}

// Read returns the attributes of an open file or folder. With none it makes one system call.
func Read(f *os.File) (Set, error) {
	names, err := namesOf(f)
	if err != nil || len(names) == 0 {
		return "", err
	}
	values, size := make(map[string]string, len(names)), 0
	for _, name := range names {
		value, err := fetch(func(buf []byte) (int, error) { return unix.Fgetxattr(int(f.Fd()), name, buf) })
		if errors.Is(err, unix.ENODATA) {
			continue // it has just been removed
		}
		if err != nil {
			return "", os.NewSyscallError("getxattr", err)
		}
		size += len(value)
		if size > MaxSize {
			return "", ErrTooLarge
		}
		values[name] = value
	}
	return New(values)
}

// Write gives an open file or folder exactly these attributes. Its mode must allow reading and writing.
func Write(f *os.File, want Set) error {
	if have, err := Read(f); err == nil && have == want {
		return nil
	}
	// Ext4 has one block for them, and a little room in the inode. So the old ones go first, and the largest are placed first.
	old, err := namesOf(f)
	if err != nil {
		return err
	}
	for _, name := range old {
		if err := unix.Fremovexattr(int(f.Fd()), name); err != nil {
			return fmt.Errorf("remove the extended attribute %q: %w", name, err)
		}
	}
	values := maps.Collect(want.All())
	largestFirst := func(a, b string) int {
		return cmp.Or(len(b)+len(values[b])-len(a)-len(values[a]), cmp.Compare(a, b))
	}
	for _, name := range slices.SortedFunc(maps.Keys(values), largestFirst) {
		if err := unix.Fsetxattr(int(f.Fd()), name, []byte(values[name]), 0); err != nil {
			return refused(name, err)
		}
	}
	return nil
}

func refused(name string, err error) error {
	if errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.E2BIG) || errors.Is(err, unix.ERANGE) {
		return fmt.Errorf("set the extended attribute %q: %w; use a node whose file system has room for it (ext4 keeps about 4 KiB for a file, XFS more)", name, err)
	}
	return fmt.Errorf("set the extended attribute %q: %w", name, err)
}

func namesOf(f *os.File) ([]string, error) {
	return list(func(buf []byte) (int, error) { return unix.Flistxattr(int(f.Fd()), buf) })
}

func list(call func(buf []byte) (int, error)) (names []string, err error) {
	all, err := fetch(call)
	switch {
	case errors.Is(err, unix.ENOTSUP):
		return nil, nil
	case errors.Is(err, unix.E2BIG):
		return nil, ErrTooLarge
	case err != nil:
		return nil, os.NewSyscallError("listxattr", err)
	}
	for name := range strings.SplitSeq(all, "\x00") {
		if IsUser(name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// fetch tries a small buffer first, since the kernel allocates one of the same size.
func fetch(call func(buf []byte) (int, error)) (string, error) {
	buf := make([]byte, 256)
	n, err := call(buf)
	if errors.Is(err, unix.ERANGE) {
		buf = make([]byte, kernelMax)
		n, err = call(buf)
	}
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}
