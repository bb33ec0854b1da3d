package replica

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
)

// tick is how far a file's times may trail the clock.
const tick = 20 * time.Millisecond

// Times is how well a filesystem's stamps show changes. The zero value trusts them least.
type Times struct {
	// Fine is set if each change after a stat gives a new time, as from Linux 6.13 on.
	Fine bool
	// ShowMapped is set if a write through a mapping moves the times of a file that was written back. On tmpfs it does not.
	ShowMapped bool
}

// ProbeTimes tries the filesystem of dir out.
func ProbeTimes(dir string) (times Times, err error) {
	probe, err := disk.Unnamed(dir)
	if err != nil {
		return Times{}, err
	}
	defer func() { _ = probe.Close() }()
	moves := func(change func() error) bool {
		before, beforeErr := stampOfOpen(probe)
		changeErr := change()
		after, afterErr := stampOfOpen(probe)
		err = errors.Join(err, beforeErr, changeErr, afterErr)
		return err == nil && before.Changed != after.Changed
	}
	times.Fine = true
	// Coarse times cannot move at every one of so many quick writes.
	for range 32 {
		times.Fine = moves(func() error { return writeByte(probe) }) && times.Fine
	}
	page, mapErr := unix.Mmap(int(probe.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil || mapErr != nil {
		return Times{}, errors.Join(err, mapErr)
	}
	defer func() { _ = unix.Munmap(page) }()
	page[0]++
	times.ShowMapped = moves(func() error {
		err := writeBack(probe)
		if !times.Fine {
			time.Sleep(tick)
		}
		page[0]++
		return err
	})
	return times, err
}

func writeByte(file *os.File) error {
	_, err := file.WriteAt([]byte{1}, 0)
	return err
}

// writeBack makes every page of a file clean, so that the next write through a mapping moves its times.
func writeBack(file *os.File) error {
	return os.NewSyscallError("sync_file_range", unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT))
}

// racy reports whether a write after seen could leave a stamp as it is.
func (t Times) racy(s disk.Stamp, seen time.Time, hasWriter bool) bool {
	grain := tick
	if s.Changed.Nsec == 0 {
		grain = 2 * time.Second // some filesystems keep whole seconds
	}
	return hasWriter && !t.ShowMapped || !t.Fine && seen.Sub(time.Unix(s.Changed.Unix())) < grain
}
