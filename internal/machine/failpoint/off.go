//go:build !failpoints

// Package failpoint lets end-to-end tests make the real binary fail at a named
// place. Without the build tag "failpoints" every point is constant false.
package failpoint

import (
	"context"
	"time"
)

// Active reports whether the point is switched on for subject.
func Active(_, _ string) bool { return false }

// Once reports whether the point is switched on for subject, and switches it off.
func Once(_, _ string) bool { return false }

// Pause returns at once.
func Pause(context.Context, string, string) {}

// Now returns the wall clock's time.
func Now() time.Time { return time.Now() }
