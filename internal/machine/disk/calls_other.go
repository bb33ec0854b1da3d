//go:build !linux

package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func syncFilesystem(f *os.File) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	return f.Sync()
}

// SyncData flushes a file.
func SyncData(f *os.File) error { return f.Sync() }

// allocate is only for a node, which runs on Linux.
func allocate(*os.File, int64) error { return errors.ErrUnsupported }
