package disk

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	ballastSize = 4 << 20
	// ballastPiece is small, because any writer may take the space that is given up.
	ballastPiece = 256 << 10
)

// Space returns the size of path's filesystem, and the bytes that an ordinary user may still write to it.
func Space(path string) (size, free int64, err error) {
	var stats unix.Statfs_t
	if err := unix.Statfs(path, &stats); err != nil {
		return 0, 0, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	block := uint64(stats.Bsize)
	return int64(stats.Blocks * block), int64(stats.Bavail * block), nil
}

// Inodes returns how many files path's filesystem can have, and how many more. Both are zero if it has no fixed number.
func Inodes(path string) (total, free uint64, err error) {
	var stats unix.Statfs_t
	if err := unix.Statfs(path, &stats); err != nil {
		return 0, 0, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	return stats.Files, stats.Ffree, nil
}

// Ballast takes up space on a filesystem, to give it up when a write that matters finds none.
type Ballast struct {
	dir string

	mu     sync.Mutex
	file   *os.File
	size   int64
	closed bool
}

// NewBallast takes space on dir's filesystem, if there is some to spare.
func NewBallast(dir string) *Ballast {
	b := &Ballast{dir: dir}
	b.Refill()
	return b
}

// Refill takes back what was given up, once the filesystem has plenty. It is cheap while the ballast is whole.
func (b *Ballast) Refill() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size == ballastSize || b.closed {
		return
	}
	_, free, err := Space(b.dir)
	if err != nil || free < 4*ballastSize {
		return
	}
	if b.file == nil {
		b.file, err = Unnamed(b.dir)
	}
	if err == nil && allocate(b.file, ballastSize) == nil {
		b.size = ballastSize
	}
}

// GiveUp frees one piece, and reports whether there was one left.
func (b *Ballast) GiveUp() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size == 0 || b.file.Truncate(b.size-ballastPiece) != nil {
		return false
	}
	b.size -= ballastPiece
	// A journalling filesystem hands freed blocks out again only once that is committed.
	_ = b.file.Sync()
	return true
}

// Close frees all of the space.
func (b *Ballast) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.file != nil {
		_ = b.file.Close() // it has no name, and no content
	}
	b.file, b.size, b.closed = nil, 0, true
}
