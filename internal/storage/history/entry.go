package history

import (
	"io"
	"io/fs"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/xattr"
	"torpor/internal/storage/blocks"
)

// Every path begins with the name of a saved folder.
const (
	// DataFolder is the app's DATA_DIR.
	DataFolder = hostdir.DataFolder
	// HomeFolder is the app's HOME.
	HomeFolder = hostdir.HomeFolder
)

// SavedFolders lists the names with which a path may begin.
var SavedFolders = hostdir.SavedFolders

// Kind is what an entry is.
type Kind string

// The kinds.
const (
	File    Kind = "file"
	Folder  Kind = "folder"
	Symlink Kind = "symlink"
)

// Entry is one name in a saved folder.
type Entry struct {
	// Path is relative, with slashes. It and Target may be any bytes.
	Path    string
	Kind    Kind
	Mode    fs.FileMode // permission, setgid and sticky bits
	ModTime time.Time
	Size    int64
	Target  string
	Owner   hostdir.SavedOwner
	Xattrs  xattr.Set
	// Link is set for a hard link: it is the first of the file's names in order. Only that
	// one has content, which a link follows with no change of its own.
	Link string
	// Database is set for a SQLite file. Folded is set if its content includes
	// commits that only its WAL had. The WAL then has no entry.
	Database, Folded bool
}

// Change is one path's part in a round. A round has at most one per path.
// It leaves alone what is below the path.
type Change struct {
	Entry
	// Remove drops the entry. Of the rest, only Path counts then.
	Remove bool
	// From is the file of the previous point whose content a file starts with. With none, it starts as a hole.
	From string
	// Writes go over that content in order. The result is then cut to Size.
	Writes []Write
	// Sums has the new checksum of each window that differs from From's. A zero is a window of zeros.
	Sums blocks.Sums
}

// Write sets a range of a file. It starts at a block, and if it ends within one, the
// rest of that block becomes zeros. Only a hole that runs to EndOfFile may start anywhere.
type Write struct {
	Offset, Length int64
	// Source has the bytes at At. It must be comparable, and may be read again, and concurrently. Nil makes a hole.
	Source io.ReaderAt
	At     int64
}

// EndOfFile is past the end of any file.
const EndOfFile = 1 << 60

// Round takes the saved folders from one point to the next. Round 1 of an epoch lists every entry.
type Round struct {
	claim.Position
	Time    time.Time
	Meta    Meta
	Changes []Change
	// Parent is the point that From names in round 1, or nil. The new epoch
	// shares its pieces, so it must come from History.Parent.
	Parent *Point

	upload *upload
}

// RoundWindow returns for how long every round is kept under a retention.
func RoundWindow(retention time.Duration) time.Duration { return min(retention, roundWindow) }
