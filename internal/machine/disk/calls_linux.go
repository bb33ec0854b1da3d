package disk

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func syncFilesystem(f *os.File) error {
	if err := unix.Syncfs(int(f.Fd())); err != nil {
		return fmt.Errorf("sync the filesystem of %s: %w", f.Name(), err)
	}
	return nil
}

// SyncData flushes a file's content, and of its metadata only what a read needs.
func SyncData(f *os.File) error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) }

// allocate gives a file blocks of its own, without writing them.
func allocate(f *os.File, size int64) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }
