package rig

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Mirror repeats a file or a whole folder at to, in a form that every user can
// read. The checkout may be under a folder that a host's uid cannot enter.
func Mirror(t testing.TB, from, to string) {
	t.Helper()
	Must(t, filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		twin := to + strings.TrimPrefix(path, from)
		switch mode := info.Mode(); {
		case mode.IsDir():
			if err := os.MkdirAll(twin, 0o755); err != nil {
				return err
			}
			return os.Chmod(twin, 0o755)
		case mode&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			if err != nil {
				return err
			}
			return os.Symlink(target, twin)
		case mode&0o005 == mode>>6&0o005 && os.Link(path, twin) == nil:
			return nil
		}
		copyProgram(t, path, twin)
		if err := os.Chmod(twin, 0o755); err != nil {
			return err
		}
		// Python discards compiled files whose source has another time.
		return os.Chtimes(twin, info.ModTime(), info.ModTime())
	}))
}
