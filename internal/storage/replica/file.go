package replica

import (
	"io/fs"
	"slices"
	"syscall"
	"time"

	"torpor/internal/storage/history"
)

const (
	sqliteMagic = "SQLite format 3\x00"
	// A SQLite file that is saved as a plain file is cut into about this many
	// pieces, so that a commit uploads little of it.
	sqlitePieces   = 256
	minSQLitePiece = 32 << 10
	// clockGrain is how far a file's times may trail the clock.
	clockGrain = 20 * time.Millisecond
)

// stamp tells whether a file may have changed, without reading it.
type stamp struct {
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
	Changed  int64  `json:"changed"`
	Inode    uint64 `json:"inode"`
}

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{Size: info.Size(), Modified: info.ModTime().UnixNano(), Changed: stat.Ctim.Nano(), Inode: stat.Ino}
}

// sameContent is true for a faithful copy too, as when a node's folder is moved.
func (s stamp) sameContent(other stamp) bool {
	return s.Size == other.Size && s.Modified == other.Modified
}

// file is a path as it was when it was read.
type file struct {
	Kind   history.Kind
	Mode   fs.FileMode
	Stamp  stamp
	Target string
	Pieces []history.Piece
	SQLite bool

	// For a Database: the name of Litestream's folder for it, the last segment,
	// its size with the WAL applied, and the WAL's stamp.
	Chain string
	TXID  uint64
	Size  int64
	WAL   stamp
}

func describe(kind history.Kind, info fs.FileInfo) *file {
	return &file{Kind: kind, Mode: info.Mode() & (fs.ModePerm | fs.ModeSetgid | fs.ModeSticky), Stamp: stampOf(info)}
}

func (f *file) isFolder() bool { return f != nil && f.Kind == history.Folder }

func (f *file) maybeSQLite() bool {
	if f == nil {
		return false
	}
	return f.Kind == history.Database || f.Kind == history.File && (f.SQLite || f.Size == 0)
}

func (f *file) entry(path string) history.Entry {
	return history.Entry{
		Path: path, Kind: f.Kind, Mode: f.Mode, ModTime: time.Unix(0, f.Stamp.Modified), Size: f.Size, Target: f.Target, Pieces: f.Pieces,
	}
}

// same reports whether the store's entry for old serves for f too.
func (f *file) same(old *file) bool {
	if old == nil || f.Kind != old.Kind || f.Mode != old.Mode || f.Target != old.Target {
		return false
	}
	return f.Kind != history.File || f.Stamp.Modified == old.Stamp.Modified && slices.Equal(f.Pieces, old.Pieces)
}
