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
