package replica

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"torpor/internal/storage/history"
)

// current returns a path as the capture has it so far.
func (c *capture) current(path string) *file {
	if f, ok := c.next[path]; ok {
		return f
	}
	return c.r.files[path]
}

// put sets a path, and drops what was below it unless it is still a folder.
func (c *capture) put(path string, f *file) {
	old := c.current(path)
	if old == nil && f == nil {
		return
	}
	c.next[path] = f
	c.children.add(path)
	if old.isFolder() && !f.isFolder() {
		c.r.watcher.Remove(path)
		c.dropBelow(path, nil)
	}
}

// dropBelow drops what is below a folder, but for the children that are kept and theirs.
func (c *capture) dropBelow(folder string, kept map[string]bool) {
	for _, children := range []map[string]bool{c.r.children[folder], c.children[folder]} {
		for child := range children {
			if !kept[child] {
				c.put(child, nil)
			}
		}
	}
}

// examine brings one path up to date. Unless it is known to have changed, a
// file whose stamp is the same is not read. Attached databases are added to due.
func (c *capture) examine(name string, changed bool, due map[string]bool) error {
	if parent := path.Dir(name); parent != "." && !c.current(parent).isFolder() {
		return nil // its parent's event covers it
	}
	info, err := os.Lstat(c.r.abs(name))
	var trouble problem
	switch {
	case vanished(err):
		c.put(name, nil)
		err = nil
	case err != nil:
	case info.IsDir():
		c.put(name, describe(history.Folder, info))
		err = c.examineFolder(name, due)
	case info.Mode().Type() == fs.ModeSymlink:
		link := describe(history.Symlink, info)
		link.Target, err = os.Readlink(c.r.abs(name))
		if err == nil {
			c.put(name, link)
		}
	case info.Mode().IsRegular():
		trouble, err = c.examineFile(name, info, changed, due)
	default:
		c.put(name, nil)
		trouble.reason = "sockets, pipes and devices are not saved"
	}
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENAMETOOLONG):
		trouble, err = problem{reason: "it cannot be read: " + errors.Unwrap(err).Error(), hasContent: true}, nil
	case vanished(err), errors.Is(err, syscall.EINVAL):
		c.r.touch(name)
		err = nil
	}
	c.r.report(name, trouble)
	return err
}

func (c *capture) examineFolder(folder string, due map[string]bool) error {
	paths, err := c.r.list(folder)
	if err != nil {
		return err
	}
	present := make(map[string]bool, len(paths))
	for _, child := range paths {
		present[child] = true
		if err := c.examine(child, false, due); err != nil {
			return err
		}
	}
	c.dropBelow(folder, present)
	return nil
}

func (c *capture) examineFile(name string, info fs.FileInfo, changed bool, due map[string]bool) (problem, error) {
	base, suffix := splitSidecar(name)
	if c.r.database(name) != nil {
		base, suffix = name, ""
	}
	if db := c.r.database(base); db != nil && suffix != journalSuffix {
		due[base] = true
		return problem{}, nil
	}
	if suffix == shmSuffix && c.current(base).maybeSQLite() && c.r.exists(base+walSuffix) {
		c.put(name, nil) // SQLite rebuilds it from the WAL
		return problem{}, nil
	}
	if old := c.current(name); !changed && old != nil && old.Kind == history.File && old.Stamp == stampOf(info) {
		return problem{}, nil
	}
	linked := problem{reason: "it is a second name for an open database", hasContent: true}
	if c.r.isLocked(info) {
		return linked, nil
	}
	source, err := c.r.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return problem{}, err
	}
	info, err = source.Stat()
	if err == nil && c.r.isLocked(info) {
		c.r.parked = append(c.r.parked, source)
		return linked, nil
	}
	defer func() { _ = source.Close() }()
	if err != nil || !info.Mode().IsRegular() {
		return problem{}, err
	}
	f, err := c.readFile(name, source, info)
	if err != nil {
		// Unwrapped, a missing spool could look like a file that has vanished.
		return problem{}, errors.New("copy " + name + ": " + err.Error())
	}
	c.put(name, f)
	return problem{}, nil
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
		case c.r.hasPiece(piece):
			return nil
		case c.r.freezer == nil:
			c.spool.addInPlace(piece, c.r.abs(name), offset)
			return nil
		}
		return c.spool.addCopy(piece, data)
	})
	return f, err
}
