//go:build failpoints

package failpoint

import (
	"os"
	"path/filepath"
)

// A point is on while the file "<point>@<subject>" exists in this folder.
var dir = os.Getenv("TORPOR_FAILPOINTS")

// Active reports whether the point is switched on for subject.
func Active(point, subject string) bool {
	if dir == "" {
		return false
	}
	_, err := os.Stat(filepath.Join(dir, point+"@"+subject))
	return err == nil
}

// Once reports whether the point is switched on for subject, and switches it off.
func Once(point, subject string) bool {
	return dir != "" && os.Remove(filepath.Join(dir, point+"@"+subject)) == nil
}
