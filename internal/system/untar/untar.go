// Package untar reads an archive that is to be written into an empty folder,
// and lets through only what stays inside that folder.
package untar

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/fault"
)

// maxName is the longest name that Linux gives a file.
const maxName = 255

// Rules say how much an archive may hold, and how to refuse one.
type Rules struct {
	// Code is given to the refusal of a damaged or escaping archive.
	Code    fault.Code
	MaxPath int
	// MaxFiles counts entries of every kind. A hard link counts toward MaxBytes as a copy would.
	MaxFiles        int
	MaxBytes        int64
	TooMany, TooBig error
}

// Kind says what to do with an entry.
type Kind int

// The kinds of entry.
const (
	File Kind = iota
	Folder
	Symlink
	// HardLink is another name for the earlier file Target.
	HardLink
	// FolderAgain gives the mode and time of a Folder that came before.
	FolderAgain
)

// Entry is one thing to make. Its name is clean, relative and new, and its
// parent is an earlier Folder.
type Entry struct {
	Kind         Kind
	Name, Target string
	Mode         fs.FileMode // permission bits only
	ModTime      time.Time   // zero for a folder that the archive only implies
	Content      io.Reader
}

type made struct {
	kind Kind
	size int64
}

type walker struct {
	Rules
	visit func(Entry) error
	made  map[string]made
	bytes int64
}

// Walk calls visit for each entry of a tar or a gzipped tar. It returns nil
// only if the archive is whole, up to its end marker.
func Walk(r io.Reader, rules Rules, visit func(Entry) error) error {
	plain, err := decompress(r)
	if err != nil {
		return rules.damaged(err)
	}
	w := walker{Rules: rules, visit: visit, made: map[string]made{}}
	archive := tar.NewReader(endless{plain})
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return rules.readPadding(plain)
		} else if err != nil {
			return rules.damaged(err)
		}
		if err := w.add(header, upload{archive, rules}); err != nil {
			return err
		}
	}
}

// Refuse returns the error for an entry that is not allowed.
func (r Rules) Refuse(name, why string) error {
	return fault.New(r.Code, "the archive is refused: %.200q %s", name, why)
}

func (w *walker) add(header *tar.Header, content io.Reader) error {
	e := Entry{Name: path.Clean(header.Name), Mode: fs.FileMode(header.Mode).Perm(), ModTime: header.ModTime}
	parts := strings.Split(header.Name, "/")
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader, header.Typeflag == tar.TypeDir && e.Name == ".":
		return nil
	case len(e.Name) > w.MaxPath || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxName }):
		return w.Refuse(e.Name, "is too long a path; shorten it")
	case path.IsAbs(e.Name) || e.Name == "." || slices.Contains(parts, ".."):
		return w.Refuse(header.Name, "escapes its folder")
	}
	var size int64
	switch header.Typeflag {
	case tar.TypeDir:
		e.Kind = Folder
	case tar.TypeReg, tar.TypeGNUSparse:
		e.Kind, e.Content, size = File, content, header.Size
	case tar.TypeSymlink:
		if header.Linkname == "" || len(header.Linkname) > w.MaxPath {
			return w.Refuse(e.Name, "is a symlink with an empty or over-long target")
		}
		e.Kind, e.Target = Symlink, header.Linkname
	case tar.TypeLink:
		e.Kind, e.Target = HardLink, path.Clean(header.Linkname)
		original, known := w.made[e.Target]
		if !known || original.kind != File && original.kind != HardLink {
			return w.Refuse(e.Name, "is a hard link to something that is not a file of the archive")
		}
		size = original.size
	default:
		return w.Refuse(e.Name, "is not a file, a folder or a symlink")
	}
	return w.admit(e, size)
}

// admit visits e if it may be made, after the folders above it.
func (w *walker) admit(e Entry, size int64) error {
	if earlier, taken := w.made[e.Name]; taken {
		if earlier.kind != Folder || e.Kind != Folder {
			return w.Refuse(e.Name, "appears twice")
		}
		e.Kind = FolderAgain
		return w.visit(e)
	}
	if parent := path.Dir(e.Name); parent != "." {
		if above, known := w.made[parent]; !known {
			if err := w.admit(Entry{Kind: Folder, Name: parent, Mode: 0o755}, 0); err != nil {
				return err
			}
		} else if above.kind != Folder {
			return w.Refuse(e.Name, "would be written through a symlink or a file")
		}
	}
	if len(w.made) >= w.MaxFiles {
		return w.TooMany
	}
	if size > w.MaxBytes-w.bytes {
		return w.TooBig
	}
	w.bytes += size
	w.made[e.Name] = made{e.Kind, size}
	return w.visit(e)
}
