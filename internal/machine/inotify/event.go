package inotify

import "golang.org/x/sys/unix"

// Op is what happened to a path.
type Op int

// The ops. The kernel reports two equal events in a row as one, so they cannot be counted on to pair up.
const (
	// Written is a write, a truncation, or a change of the modification time alone.
	Written Op = iota
	// Opened is not reported for folders.
	Opened
	// WriterClosed and ReaderClosed end one opening of a file, once no descriptor or mapping is left of it.
	WriterClosed
	ReaderClosed
	// Altered is a change of mode, owner, times or extended attributes.
	Altered
	Created
	Deleted
	MovedIn
	MovedOut
	// Lost says that events were dropped, so anything may have changed.
	Lost
	// Unwatched says that the tree gets no more events, and must be scanned from now on.
	Unwatched
)

// Event is one change. The path "." is the tree's root.
type Event struct {
	Op   Op
	Path string
}

const (
	nameMask = unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_DELETE | unix.IN_MOVED_FROM |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK
	contentMask = nameMask | unix.IN_MODIFY | unix.IN_OPEN | unix.IN_CLOSE_WRITE | unix.IN_CLOSE_NOWRITE
)

// opOf reports false for an event that tells nothing.
func opOf(bits uint32) (Op, bool) {
	isFile := bits&unix.IN_ISDIR == 0
	switch {
	case bits&unix.IN_MODIFY != 0:
		return Written, true
	case bits&unix.IN_OPEN != 0:
		return Opened, isFile
	case bits&unix.IN_CLOSE_WRITE != 0:
		return WriterClosed, true
	case bits&unix.IN_CLOSE_NOWRITE != 0:
		return ReaderClosed, isFile
	case bits&unix.IN_ATTRIB != 0:
		return Altered, true
	case bits&unix.IN_CREATE != 0:
		return Created, true
	case bits&unix.IN_MOVED_TO != 0:
		return MovedIn, true
	case bits&(unix.IN_MOVED_FROM|unix.IN_MOVE_SELF) != 0:
		return MovedOut, true
	}
	return Deleted, true
}
