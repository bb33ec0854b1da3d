package replica

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The places of SQLite's locks, from its file format.
const (
	// In the main file, every connection to a WAL database has a shared lock on this range.
	sharedStart, sharedSize = 0x40000002, 510
	// In the -shm file, a writer locks the first of these and a checkpoint the second.
	writeByte, checkpointByte = 120, 121
	// In the -shm file, a checkpoint must lock this byte exclusively to write to the main file.
	backfillByte = 123
	// In the -shm file, every process that has it open has a shared lock on this byte.
	openByte = 128
)

// guardTimeout bounds the wait for a checkpoint of the app's that is under way.
const guardTimeout = 30 * time.Second

// lock sets a lock that belongs to the open file, and so also binds this process's SQLite.
func lock(f *os.File, kind int16, start, size int64) error {
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: start, Len: size})
}

// lockedElsewhere reports whether another process has a lock on a range.
func lockedElsewhere(f *os.File, start, size int64) bool {
	probe := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: start, Len: size}
	return unix.FcntlFlock(f.Fd(), unix.F_GETLK, &probe) != nil || probe.Type != unix.F_UNLCK
}

// guardMain keeps every checkpoint but ours from writing to the main file. Any
// change to it is then known to be a replacement, and a WAL that outlives its
// database is never copied into the next one.
func (d *database) guardMain() error {
	err := lock(d.shm, unix.F_RDLCK, backfillByte, 1)
	for began := time.Now(); err == unix.EAGAIN && time.Since(began) < guardTimeout; { //nolint:errorlint // a bare errno
		time.Sleep(time.Millisecond)
		err = lock(d.shm, unix.F_RDLCK, backfillByte, 1)
	}
	if err != nil {
		return os.NewSyscallError("lock", err)
	}
	info, err := d.main.Stat()
	if err == nil {
		d.written, d.sample = stampOf(info), sampleOf(d.main, info.Size())
	}
	return err
}

func (d *database) unguardMain() error { return lock(d.shm, unix.F_UNLCK, backfillByte, 1) }

// keepWAL keeps the last connection to close from checkpointing and removing the WAL.
func (d *database) keepWAL() error { return lock(d.main, unix.F_RDLCK, sharedStart, sharedSize) }

// mainInUse reports whether any connection is open, so Litestream's must be closed.
func (d *database) mainInUse() bool {
	probe := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: sharedStart, Len: sharedSize}
	return unix.FcntlFlock(d.main.Fd(), unix.F_OFD_GETLK, &probe) != nil || probe.Type != unix.F_UNLCK
}

// lease reports whether a lease is refused because the file is open elsewhere.
// A file system without leases refuses none.
func lease(f *os.File, kind int, timeout time.Duration) (refused bool) {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		late := time.Since(began) >= timeout
		// A process that is being started has copies of our closed descriptors for a moment.
		syscall.ForkLock.RLock()
		_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, kind)
		syscall.ForkLock.RUnlock()
		refused = errors.Is(err, unix.EAGAIN)
		if !refused || late {
			return refused
		}
	}
}

// keepOthersOut makes each open of a file wait until release, if those that have it open close it in time.
func keepOthersOut(f *os.File, timeout time.Duration) (release func()) {
	lease(f, unix.F_WRLCK, timeout)
	return func() { lease(f, unix.F_UNLCK, 0) }
}

// openForWriting takes a file that is about to be closed, which ends the lease.
func openForWriting(f *os.File) bool { return lease(f, unix.F_RDLCK, 2*time.Millisecond) }
