package replica

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"torpor/internal/system/history"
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

// sameContent holds for a faithful copy too, as when a node's folder is moved.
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
	return f != nil && (f.Kind == history.Database || f.Kind == history.File && (f.SQLite || f.Size == 0))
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

// family lists the paths directly in each folder.
type family map[string]map[string]bool

func (f family) add(name string) {
	siblings := f[path.Dir(name)]
	mark(&siblings, name)
	f[path.Dir(name)] = siblings
}

// replace sets or, given nil, drops what is saved at a path.
func (r *Replica) replace(name string, f *file) {
	r.countPieces(r.files[name], -1)
	r.countPieces(f, 1)
	if f != nil {
		r.files[name] = f
		r.children.add(name)
		return
	}
	delete(r.files, name)
	delete(r.children, name)
	delete(r.children[path.Dir(name)], name)
}

func (r *Replica) countPieces(f *file, by int) {
	if f == nil || r.stored == nil {
		return
	}
	for _, piece := range f.Pieces {
		if r.stored[piece] += by; r.stored[piece] == 0 {
			delete(r.stored, piece)
		}
	}
}

// holds reports whether a saved file has the piece, so that it need not be uploaded.
func (r *Replica) holds(piece history.Piece) bool {
	if r.stored == nil {
		r.stored = map[history.Piece]int{}
		for _, f := range r.files {
			r.countPieces(f, 1)
		}
	}
	return r.stored[piece] > 0
}

// classify runs under mu.
func (r *Replica) classify(path string, f *file) {
	switch {
	case f == nil || f.Kind != history.File || f.Size < int64(len(sqliteMagic)):
		delete(r.classes, path)
	case f.SQLite:
		r.classes[path] = sqlite
	default:
		r.classes[path] = ordinary
	}
}

func (c *capture) readFile(name string, source *os.File, info fs.FileInfo) (*file, error) {
	f := describe(history.File, info)
	if c.r.freezer != nil && time.Since(time.Unix(0, f.Stamp.Changed)) < clockGrain {
		f.Stamp.Changed = 0 // another write now could leave the stamp as it is
	}
	header := make([]byte, len(sqliteMagic))
	if _, err := source.ReadAt(header, 0); err != nil && err != io.EOF {
		return nil, err
	}
	f.SQLite = bytes.Equal(header, []byte(sqliteMagic))
	pieceSize := int64(history.MaxPiece)
	if _, suffix := splitSidecar(name); f.SQLite || suffix != "" {
		for pieceSize > minSQLitePiece && pieceSize/2*sqlitePieces >= info.Size() {
			pieceSize /= 2
		}
	}
	err := eachPiece(source, info.Size(), pieceSize, func(piece history.Piece, offset int64, data []byte) error {
		f.Pieces, f.Size = append(f.Pieces, piece), f.Size+int64(piece.Size)
		switch {
		case c.r.holds(piece):
			return nil
		case c.r.freezer == nil:
			c.spool.addInPlace(piece, c.r.abs(name), offset)
			return nil
		}
		return c.spool.addCopy(piece, data)
	})
	return f, err
}
