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
	"torpor/internal/machine/xattr"
)

const (
	// maxName is the longest name that Linux gives a file.
	maxName = 255
	// maxNames bounds all paths and targets together, which are kept in memory.
	maxNames = 256 << 20
)

// Rules say how much an archive may contain, and how to refuse one.
type Rules struct {
	// Code is given to the refusal of a damaged or escaping archive.
	Code    fault.Code
	MaxPath int
	// MaxFiles counts entries of every kind. A hard link counts toward MaxBytes as a copy would.
	MaxFiles        int
	MaxBytes        int64
	TooMany, TooBig error
	// Xattrs keeps the user.* extended attributes of files and folders.
	Xattrs bool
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
	// FolderAgain gives the mode, time and attributes of a Folder that came before.
	FolderAgain
	// Top gives the attributes of the folder that is written into, if it has any. Its name is ".".
	Top
)

// Entry is one thing to make. Its name is clean, relative and new, and its
// parent is an earlier Folder.
type Entry struct {
	Kind         Kind
	Name, Target string
	Mode         fs.FileMode // permission bits only
	ModTime      time.Time   // zero for a folder that the archive only implies
	Size         int64       // of a File, or of a HardLink's original
	Content      io.Reader
	Xattrs       xattr.Set
}

type made struct {
	kind Kind
	size int64
}

type walker struct {
	Rules
	visit func(Entry) error
	made  map[string]made
	// bytes is the size of all content so far, and names that of all paths and targets.
	bytes, names int64
	// xattrs is the size of all extended attributes so far.
	xattrs int
	// sent is the stream as it arrives, and plain the tar in it.
	sent, plain budgetReader
}

// Walk calls visit for each entry of a tar or a gzipped tar. It returns nil
// only if the archive is whole, up to its end marker.
func Walk(r io.Reader, rules Rules, visit func(Entry) error) error {
	tooMuchOverhead := fault.New(fault.TooLarge, "the archive is refused: it has far more headers and padding than its files need; pack the files again")
	w := walker{Rules: rules, visit: visit, made: map[string]made{}, sent: budgetReader{r, firstBudget, tooMuchOverhead}}
	plain, err := decompress(&w.sent)
	if err != nil {
		return rules.damaged(err)
	}
	w.plain = budgetReader{plain, firstBudget, tooMuchOverhead}
	archive := tar.NewReader(noEOF{&w.plain})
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
	return fault.New(r.Code, "the archive is refused: %.120q %s", name, why)
}

func (w *walker) add(header *tar.Header, content io.Reader) error {
	// A name that is not copied keeps its whole extended header in memory.
	e := Entry{Name: strings.Clone(path.Clean(header.Name)), Mode: fs.FileMode(header.Mode).Perm(), ModTime: header.ModTime}
	parts := strings.Split(header.Name, "/")
	var err error
	e.Xattrs, err = w.takeXattrs(header)
	isTop := header.Typeflag == tar.TypeDir && e.Name == "."
	switch {
	case err != nil:
		return err
	case header.Typeflag == tar.TypeXGlobalHeader, isTop && e.Xattrs == "":
		return nil
	case isTop:
		e.Kind = Top
		return w.visit(e)
	case len(e.Name) > w.MaxPath || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxName }):
		return w.Refuse(e.Name, "is too long a path; shorten it")
	case path.IsAbs(e.Name) || e.Name == "." || slices.Contains(parts, ".."):
		return w.Refuse(header.Name, "escapes its folder")
	}
	switch header.Typeflag {
	case tar.TypeDir:
		e.Kind = Folder
	case tar.TypeReg, tar.TypeGNUSparse:
		e.Kind, e.Content, e.Size = File, content, header.Size
	case tar.TypeSymlink:
		if header.Linkname == "" || len(header.Linkname) > w.MaxPath {
			return w.Refuse(e.Name, "is a symlink with an empty or over-long target")
		}
		e.Kind, e.Target = Symlink, strings.Clone(header.Linkname)
	case tar.TypeLink:
		e.Kind, e.Target = HardLink, path.Clean(header.Linkname)
		original, known := w.made[e.Target]
		if !known || original.kind != File && original.kind != HardLink {
			return w.Refuse(e.Name, "is a hard link to something that is not a file of the archive")
		}
		e.Size = original.size
	default:
		return w.Refuse(e.Name, "is not a file, a folder or a symlink")
	}
	return w.admit(e)
}

// admit visits e if it may be made, after the folders above it.
func (w *walker) admit(e Entry) error {
	if earlier, taken := w.made[e.Name]; taken {
		if earlier.kind != Folder || e.Kind != Folder {
			return w.Refuse(e.Name, "appears twice")
		}
		e.Kind = FolderAgain
		return w.visit(e)
	}
	if parent := path.Dir(e.Name); parent != "." {
		if above, known := w.made[parent]; !known {
			if err := w.admit(Entry{Kind: Folder, Name: parent, Mode: 0o755}); err != nil {
				return err
			}
		} else if above.kind != Folder {
			return w.Refuse(e.Name, "would be written through a symlink or a file")
		}
	}
	if len(w.made) >= w.MaxFiles {
		return w.TooMany
	}
	if e.Size > w.MaxBytes-w.bytes {
		return w.TooBig
	}
	w.names += int64(len(e.Name) + len(e.Target))
	if w.names > maxNames {
		return fault.New(fault.TooLarge, "the archive is refused: its paths together are over the fixed limit of %d MiB; shorten them", maxNames>>20)
	}
	w.bytes += e.Size
	w.made[e.Name] = made{e.Kind, e.Size}
	w.sent.allow(e)
	w.plain.allow(e)
	return w.visit(e)
}
