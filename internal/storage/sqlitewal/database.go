package sqlitewal

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The endings of the files that SQLite keeps beside a database.
const (
	WALSuffix     = "-wal"
	IndexSuffix   = "-shm"
	JournalSuffix = "-journal"
)

// Main is what the start of a file says of it.
type Main struct {
	// Database is set for a SQLite database, and WALMode if that is in WAL mode.
	Database, WALMode bool
	PageSize          int64
}

// ReadMain reads the start of a file that may be a database.
func ReadMain(file io.ReaderAt) (Main, error) {
	const text = "SQLite format 3\x00"
	var start [20]byte
	n, err := file.ReadAt(start[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Main{}, err
	}
	if n < len(start) || string(start[:len(text)]) != text {
		return Main{}, nil
	}
	size := int64(binary.BigEndian.Uint16(start[16:]))
	if size == 1 {
		size = 65536
	}
	return Main{Database: true, WALMode: start[18] == 2 && start[19] == 2, PageSize: size}, nil
}

// InUse reports whether a connection has the database open in WAL mode, for
// which it keeps a lock on these bytes. The question takes no lock.
func InUse(main *os.File) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: 0x40000002, Len: 510}
	return unix.FcntlFlock(main.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// IsSidecar reports whether a name is one that SQLite makes and removes beside a database.
func IsSidecar(name string) bool {
	return strings.HasSuffix(name, WALSuffix) || strings.HasSuffix(name, IndexSuffix) || strings.HasSuffix(name, JournalSuffix)
}
