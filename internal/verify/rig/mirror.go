package rig

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Mirror links or copies a file or a whole folder to another path, in a form that every user can
// read. The checkout may be under a folder that a host's uid cannot enter.
func Mirror(t testing.TB, from, to string) {
	t.Helper()
	Must(t, filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		mirrored := to + strings.TrimPrefix(path, from)
		mode := info.Mode()
		othersHaveOwnersAccess := mode&0o005 == mode>>6&0o005
		switch {
		case mode.IsDir():
			if err := os.MkdirAll(mirrored, 0o755); err != nil {
				return err
			}
			return os.Chmod(mirrored, 0o755)
		case mode&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			if err != nil {
				return err
			}
			return os.Symlink(target, mirrored)
		case othersHaveOwnersAccess && os.Link(path, mirrored) == nil:
			return nil
		}
		copyProgram(t, path, mirrored)
		if err := os.Chmod(mirrored, 0o755); err != nil {
			return err
		}
		// Python discards compiled files whose source has another time.
		return os.Chtimes(mirrored, info.ModTime(), info.ModTime())
	}))
}
