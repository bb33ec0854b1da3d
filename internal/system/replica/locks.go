package replica

import (
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The places of SQLite's locks, from its file format.
const (
	// In the main file, every connection to a WAL database holds this range shared.
	sharedStart, sharedSize = 0x40000002, 510
	// In the -shm file, a checkpoint must hold this byte alone to write to the main file.
	backfillByte = 123
	// In the -shm file, every process that has it open holds this byte shared.
	openByte = 128
)

// guardPatience bounds the wait for a checkpoint of the app's that is under way.
const guardPatience = 30 * time.Second

// lock sets a lock that belongs to the open file, and so also binds this process's SQLite.
func lock(f *os.File, kind int16, start, size int64) error {
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: start, Len: size})
}

// heldElsewhere reports whether another process holds a lock on a range.
func heldElsewhere(f *os.File, start, size int64) bool {
	probe := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: start, Len: size}
	return unix.FcntlFlock(f.Fd(), unix.F_GETLK, &probe) != nil || probe.Type != unix.F_UNLCK
}

// guardMain keeps every checkpoint but ours from writing to the main file. Any
// change to it is then known to be a replacement, and a WAL that outlives its
// database is never copied into the next one.
func (d *database) guardMain() error {
	err := lock(d.shm, unix.F_RDLCK, backfillByte, 1)
	for began := time.Now(); err == unix.EAGAIN && time.Since(began) < guardPatience; { //nolint:errorlint // a bare errno
		time.Sleep(time.Millisecond)
		err = lock(d.shm, unix.F_RDLCK, backfillByte, 1)
	}
	if err != nil {
		return os.NewSyscallError("lock", err)
	}
	info, err := d.main.Stat()
	if err == nil {
		d.written = stampOf(info)
	}
	return err
}

func (d *database) unguardMain() error { return lock(d.shm, unix.F_UNLCK, backfillByte, 1) }

func (d *database) keepWAL() error { return lock(d.main, unix.F_RDLCK, sharedStart, sharedSize) }

func (d *database) dropKeep() error { return lock(d.main, unix.F_UNLCK, sharedStart, sharedSize) }
