package replica

import (
	"context"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/inotify"
	"torpor/internal/storage/history"
)

// Options describes a host's saved folders and where their rounds go.
type Options struct {
	// Root contains the saved folders, under the names that history gives them. Work is for the replica's own files.
	Root, Work string
	// Exclude matches what is not saved, Trailing what answers need not wait for, and Untouched
	// what is not read as SQLite. A pattern is relative to DATA_DIR, or after "~/" to HOME, after "/" to
	// the app's root, and after "./" to its build.
	Exclude, Trailing, Untouched []string
	// Owner is the host's own user, on a node that gives it one. Only then are owners read from the disk.
	Owner *hostdir.Owner
	// Owners is what Begin saves in their place if Owner is nil. With nil, it takes those of the epoch's parent.
	Owners  hostdir.Owners
	Hub     *inotify.Hub
	Times   Times
	History *history.History
	// Guard is called after each upload. Only its nil lets the round count.
	// An error that wraps store.ErrFenced is final.
	Guard func(context.Context) error
	// Lease, if set, must be valid for an answer to leave.
	Lease Lease
	// Async lets answers leave without waiting for rounds.
	Async bool
	// MaxWait bounds an answer's wait at the gate.
	MaxWait time.Duration
	// ReadAhead bounds the output that waits at all the gates of a node. With none, a gate does not read ahead.
	ReadAhead *Buffers
	Observer  Observer
	// Room, if set, is asked before a round puts more on the disk, with the size that it will then have there. An error fails the round.
	Room func(spooled int64) error
}

// Lease is a node's leave to answer clients, which may lapse and return.
type Lease interface {
	Valid() bool
	Await(context.Context) error
}

// Fallback names a shortcut that could not prove that it applied.
type Fallback string

// The fallbacks.
const (
	// FallbackWAL and FallbackAppend compare a whole database, or a whole appended file.
	FallbackWAL    Fallback = "wal"
	FallbackAppend Fallback = "append"
	// FallbackScan looks at every file, for want of events.
	FallbackScan Fallback = "scan"
)

// Observer hears what a replica does. It must not block.
type Observer interface {
	// Saved is told the bytes that the round takes in the store. The round's answers leave after it returns.
	Saved(at claim.Position, sent int64)
	// Read is told the bytes of the app's files that were read to find changes.
	Read(bytes int64)
	FellBack(Fallback)
	Uploading(done, total int64)
	Waited(time.Duration)
	// Note takes a sentence for the host's log.
	Note(text string)
}

// App is the processes that write to the folders.
type App interface {
	Freeze(context.Context) error
	Thaw() error
	PIDs() ([]int, error)
}
