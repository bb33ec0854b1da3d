package disk

import "golang.org/x/sys/unix"

// Stamp tells whether a file may have changed, without reading it.
type Stamp struct {
	Size              int64
	Modified, Changed unix.Timespec
	Inode             uint64
}

// StampOf returns the stamp in a file's status.
func StampOf(stat *unix.Stat_t) Stamp {
	return Stamp{Size: stat.Size, Modified: stat.Mtim, Changed: stat.Ctim, Inode: stat.Ino}
}
