//go:build !linux

package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

func syncFilesystem(f *os.File) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	return f.Sync()
}
