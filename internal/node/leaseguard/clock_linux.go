package leaseguard

import (
	"time"

	"golang.org/x/sys/unix"
)

// Now reads the boot-time clock. Unlike Go's own, it counts the time that the machine was suspended.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel that has cgroup v2 has it
	return time.Duration(now.Nano())
}
