// Package history keeps the states of hosts' data folders in a store: it
// writes rounds, finds and restores points, compacts them and lets them expire.
package history

import (
	"crypto/sha256"
	"io/fs"
	"time"

	"torpor/internal/core/claim"
)

// MaxPiece bounds a piece, and so the memory that any transfer needs.
const MaxPiece = 4 << 20

// Piece is a run of bytes, named by its SHA-256.
type Piece struct {
	Sum  [sha256.Size]byte
	Size int
}

// Kind is what an entry is.
type Kind string

// The kinds.
const (
	File     Kind = "file"
	Folder   Kind = "folder"
	Symlink  Kind = "symlink"
	Database Kind = "database"
)

// Entry is one name in a data folder.
type Entry struct {
	// Path is relative, with slashes. It and Target may be any bytes.
	Path    string
	Kind    Kind
	Mode    fs.FileMode // permission, setgid and sticky bits
	ModTime time.Time
	// Size is that of the file or database once restored.
	Size   int64
	Target string
	// Pieces is the content of a File.
	Pieces []Piece
	// Segments are the LTX files of a Database, oldest first. The first contains every page.
	Segments [][]Piece
}

// Op is how a round changes a path.
type Op string

// The ops.
const (
	// Set replaces the entry at the path. It leaves alone what is below it.
	Set Op = "set"
	// Append adds segments to the Database at the path, and replaces its other fields.
	Append Op = "append"
	// Remove drops the entry at the path. Each entry below it has a Remove of its own.
	Remove Op = "remove"
)

// Change is one path's part in a round. A round has at most one per path.
type Change struct {
	Op Op
	Entry
}

// Meta is what travels with the data, and is restored with it.
type Meta struct {
	// Build is the build that was running.
	Build string
	// Migrated lists the builds whose migrate hook has passed on this data.
	Migrated []string
	// Untouched lists the SQLite files that must be saved as plain files.
	Untouched []string
	// Trial names the last trial of a build that may have changed this data.
	Trial string
}

// Payload is a piece with the way to read it. Read fills buf, which has the
// piece's size, and may be called again, and concurrently with other payloads'.
type Payload struct {
	Piece
	Read func(buf []byte) error
}

// Round takes a folder from one point to the next. Round 1 of an epoch starts
// from an empty folder.
type Round struct {
	claim.Position
	Time    time.Time
	Meta    Meta
	Changes []Change
	// Payloads contains each piece that Changes names once, except that it may leave
	// out those that a File entry of the previous point has.
	Payloads []Payload
}
