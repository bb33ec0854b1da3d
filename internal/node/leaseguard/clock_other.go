//go:build !linux

package leaseguard

import "time"

var started = time.Now()

// Now reads a clock that never jumps. Only the commands run here, never a node.
func Now() time.Duration { return time.Since(started) }
