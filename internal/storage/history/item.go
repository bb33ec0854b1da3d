package history

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"torpor/internal/storage/blocks"
)

// piece is a run of bytes in an object, which is read and checked as a whole.
type piece struct {
	in *object
	// at and stored are its range in the object, and size its length once it is unpacked.
	at, stored, size int64
	number           uint32
	// sum is set in format 1, whose pieces are neither compressed nor encrypted.
	sum *[sha256.Size]byte
}

// item is an entry with its content.
type item struct {
	Entry
	content layers[*piece]
	// sums has one extent of length 1 for each window, whose source is the checksum.
	sums layers[uint64]
	// segments are the LTX files of a database in format 1, oldest first.
	segments [][]*piece
}

// flat returns the item with one layer each of content and sums, and no holes in them.
// It makes no copy of an item that is so already.
func (it *item) flat() *item {
	if it.content.isFlat() && it.sums.isFlat() {
		return it
	}
	flat := &item{Entry: it.Entry, segments: it.segments}
	flat.content, flat.sums = flat.content.with(it.content.filled()), flat.sums.with(it.sums.filled())
	return flat
}

func (it *item) windowSums() blocks.Sums {
	sums := blocks.Sums{}
	for _, e := range it.sums.filled() {
		sums[e.offset] = e.source
	}
	return sums
}

// change is a Change whose content lies in pieces. Its item has only what goes over from.
type change struct {
	*item
	remove bool
	from   string
	// appends is set in format 1 if the segments continue those at the path.
	appends bool
}

// over returns the item that results from the change. previous is the item that from names, or nil.
func (c change) over(previous *item) *item {
	if previous == nil {
		return c.item
	}
	it := &item{Entry: c.Entry, content: previous.content.with(c.content.merged()), sums: previous.sums.with(c.sums.merged())}
	if c.Size < previous.Size {
		it.content = it.content.with(holeFrom[*piece](c.Size))
	}
	return it
}

// validate is applied before a change is written and after it is read.
func (c change) validate() error {
	switch {
	case !inSavedFolder(c.Path):
		return errors.New("not a path inside a saved folder")
	case c.remove:
		return nil
	case c.Kind != File && c.Kind != Folder && c.Kind != Symlink:
		return errors.New("unknown kind of entry")
	case c.Kind != Folder && slices.Contains(SavedFolders, c.Path):
		return errors.New("a saved folder must be a folder")
	case c.Size < 0 || c.Size >= EndOfFile:
		return errors.New("not a size that a file can have")
	case c.Kind == Symlink && (c.Target == "" || strings.Contains(c.Target, "\x00")):
		return errors.New("not a target that a symlink can have")
	case c.Kind != File && (c.from != "" || len(c.content)+len(c.sums)+len(c.segments) > 0):
		return errors.New("only a file has content")
	case c.Link != "" && (c.Kind != File || c.Link >= c.Path):
		return errors.New("a hard link is a later name of a file")
	case c.Link != "" && (c.from != "" || len(c.content)+len(c.sums) > 0):
		return errors.New("a hard link has no content of its own")
	case c.Kind == Symlink && c.Xattrs != "":
		return errors.New("a symlink has no extended attributes")
	}
	return nil
}

// inSavedFolder is like fs.ValidPath, for names that need not be UTF-8.
func inSavedFolder(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || strings.Contains(name, "\x00") {
			return false
		}
	}
	top, _, _ := strings.Cut(path, "/")
	return slices.Contains(SavedFolders, top)
}

// UnixMode returns the bits of a mode that are saved, as Linux numbers them.
func UnixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	if mode&fs.ModeSetgid != 0 {
		bits |= 0o2000
	}
	if mode&fs.ModeSticky != 0 {
		bits |= 0o1000
	}
	return bits
}

// FileMode is the reverse of UnixMode.
func FileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	if bits&0o2000 != 0 {
		mode |= fs.ModeSetgid
	}
	if bits&0o1000 != 0 {
		mode |= fs.ModeSticky
	}
	return mode
}
