package replica

import (
	"context"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/machine/inotify"
	"torpor/internal/storage/history"
)

// Options describes a folder and where its rounds go.
type Options struct {
	// Data is the app's folder. Work is for the replica's own files.
	Data, Work string
	Exclude    []string
	// Untouched matches the SQLite files that must be saved without a connection to them.
	Untouched []string
	// Build is noted in each round.
	Build   string
	Hub     *inotify.Hub
	History *history.History
	// Guard is called after each upload. Only its nil lets the round count.
	// An error that wraps store.ErrFenced is final.
	Guard func(context.Context) error
	// Lease, if set, must be valid for an answer to leave.
	Lease Lease
	// Async lets answers leave without waiting for rounds.
	Async bool
	// MaxWait bounds an answer's wait at the gate.
	MaxWait  time.Duration
	Observer Observer
}

// Lease is a node's leave to answer clients, which may lapse and return.
type Lease interface {
	Valid() bool
	Await(context.Context) error
}

// Observer hears what a replica does. It must not block.
type Observer interface {
	Saved(claim.Position)
	Uploading(done, total int64)
	Waited(time.Duration)
	// Note takes a sentence for the host's log.
	Note(text string)
}

// Freezer pauses the processes that write to the folder.
type Freezer interface {
	Freeze(context.Context) error
	Thaw() error
}
