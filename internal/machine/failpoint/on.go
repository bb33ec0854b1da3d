//go:build failpoints

package failpoint

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"torpor/internal/machine/wait"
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

// Pause waits while the point is switched on for subject. It tells the test so
// by writing the file "<point>@<subject>.reached".
func Pause(ctx context.Context, point, subject string) {
	if Active(point, subject) {
		_ = os.WriteFile(filepath.Join(dir, point+"@"+subject+".reached"), nil, 0o644) // the test then fails by itself
	}
	for Active(point, subject) && ctx.Err() == nil {
		_ = wait.Sleep(ctx, 5*time.Millisecond) // the loop checks ctx
	}
}

// Now returns the wall clock's time, which the points "clock-ahead" and "clock-behind" shift by an hour,
// and "clock-offset" by the duration in its file.
func Now() time.Time {
	switch {
	case Active("clock-ahead", "node"):
		return time.Now().Add(time.Hour)
	case Active("clock-behind", "node"):
		return time.Now().Add(-time.Hour)
	case Active("clock-offset", "node"):
		text, _ := os.ReadFile(filepath.Join(dir, "clock-offset@node"))
		offset, _ := time.ParseDuration(string(text)) // the test then fails by itself
		return time.Now().Add(offset)
	}
	return time.Now()
}
