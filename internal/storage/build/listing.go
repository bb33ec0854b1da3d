// Package build turns a folder, and perhaps an image, into an immutable,
// content-addressed build, and keeps a node's builds.
package build

import (
	"crypto/sha256"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"torpor/internal/core/fault"
)

const (
	// MaxPath bounds the memory that a listing takes.
	MaxPath = 1024
	// MaxName is the longest name that Linux gives a file.
	MaxName = 255

	copyBuffer = 128 << 10
)

// Kind is part of a build's ID, so its values never change.
type Kind byte

// The kinds of entry. An image's files are all Plain, since they have a mode.
const (
	Folder     Kind = 'd'
	Plain      Kind = 'f'
	Executable Kind = 'x'
	Symlink    Kind = 'l'
	// HardLink is another name for the image's file at Target.
	HardLink Kind = 'h'
)

// Hash is the SHA-256 of a file.
type Hash [sha256.Size]byte

// Content names the bytes of a file.
type Content struct {
	Hash Hash
	Size int64
}

// Entry is a file, a folder or a link.
type Entry struct {
	Kind   Kind
	Target string
	Content
	// Modified is zero unless the build keeps the entry's time.
	Modified time.Time
	// Mode, in Unix's bits, UID and GID are kept only in an image.
	Mode     uint32
	UID, GID int
}

func (e Entry) isFile() bool { return e.Kind == Plain || e.Kind == Executable }

// mode is for an entry of a build's folder.
func (e Entry) mode() fs.FileMode {
	switch e.Kind {
	case Plain:
		return 0o444
	case Executable:
		return 0o555
	default:
		return 0o755
	}
}

func fileKind(mode fs.FileMode) Kind {
	if mode&0o111 != 0 {
		return Executable
	}
	return Plain
}

// Listing is everything in a folder or an image, by slash-separated relative path.
type Listing map[string]Entry

// paths returns the sorted paths, so each folder comes before its content.
func (l Listing) paths() []string { return slices.Sorted(maps.Keys(l)) }

func (l Listing) totals() (files int, bytes int64) {
	for _, e := range l {
		if e.Kind != Folder {
			files++
		}
		bytes += e.Size
	}
	return files, bytes
}

// list adds what is below dir and passes the filter, without looking at any file. So each is Plain until hashFiles.
func (l Listing) list(root string, dir string, filter *filter) error {
	f, err := os.OpenFile(filepath.Join(root, dir), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	found, err := f.ReadDir(-1)
	_ = f.Close()
	if err != nil {
		return err
	}
	for _, item := range found {
		if err := l.add(root, path.Join(dir, item.Name()), item, filter); err != nil {
			return err
		}
	}
	return nil
}

func (l Listing) add(root string, name string, item fs.DirEntry, filter *filter) error {
	rule, err := filter.leavesOut(name, item.IsDir())
	if err != nil {
		return err
	}
	if rule != "" {
		return l.addExceptions(root, LeftOut{Path: name, Rule: rule}, item, filter)
	}
	if len(name) > MaxPath {
		return PathTooLong(name)
	}
	var e Entry
	switch mode := item.Type(); {
	case mode.IsDir():
		e.Kind, err = Folder, l.list(root, name, filter)
	case mode.IsRegular():
		e.Kind = Plain
	case mode&fs.ModeSymlink != 0:
		e.Kind = Symlink
		e.Target, err = os.Readlink(filepath.Join(root, name))
	default:
		err = fault.New(fault.InvalidBuild, "%q is a socket, pipe or device, which a build cannot contain; remove it, or name it in %s", name, ignoreFile)
	}
	l[name] = e
	return err
}

// addExceptions adds what a "!" line brings back from a folder that is left out. If that is nothing, it notes the whole as left out.
func (l Listing) addExceptions(root string, left LeftOut, item fs.DirEntry, filter *filter) error {
	entries, noted := len(l), len(filter.leftOut)
	if item.IsDir() && left.Rule != ByDefault && filter.hasExceptionsIn(left.Path) {
		if err := l.list(root, left.Path, filter); err != nil {
			return err
		}
	}
	if len(l) > entries {
		l[left.Path] = Entry{Kind: Folder}
	} else {
		filter.leftOut = append(filter.leftOut[:noted], left)
	}
	return nil
}

// PathTooLong refuses a path of more than MaxPath bytes.
func PathTooLong(name string) error {
	return fault.New(fault.InvalidBuild, "the path %.80q... is longer than %d bytes; shorten it", name, MaxPath)
}

// hashFiles reads every file below dir, and finds out whether it is executable.
func (l Listing) hashFiles(dir string) error {
	names := slices.DeleteFunc(l.paths(), func(name string) bool { return !l[name].isFile() })
	hashed := make([]Entry, len(names))
	err := inParallel(len(names), func(i int, buf []byte) error {
		f, err := openFile(filepath.Join(dir, names[i]))
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		hashed[i].Kind = fileKind(info.Mode())
		hashed[i].Content, err = CopyHashed(io.Discard, f, buf)
		return err
	})
	for i, name := range names {
		l[name] = hashed[i]
	}
	return err
}

// inParallel calls do for each number below n, on all cores, until one call fails. It lends each call a buffer.
func inParallel(n int, do func(i int, buf []byte) error) error {
	// Neighbours are mostly in one folder, whose lock two workers would wait for in turn.
	const run = 16
	var next atomic.Int64
	var workers errgroup.Group
	for range min(runtime.GOMAXPROCS(0), 8) {
		workers.Go(func() error {
			buf := make([]byte, copyBuffer)
			for end := int(next.Add(run)); end-run < n; end = int(next.Add(run)) {
				for i := end - run; i < min(end, n); i++ {
					if err := do(i, buf); err != nil {
						next.Store(int64(n))
						return err
					}
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

// CopyHashed copies r to w through buf, and returns the name of what it copied.
func CopyHashed(w io.Writer, r io.Reader, buf []byte) (Content, error) {
	h := sha256.New()
	// The wrapper hides a file's WriteTo, which would make a buffer of its own.
	n, err := io.CopyBuffer(io.MultiWriter(w, h), struct{ io.Reader }{r}, buf)
	return Content{Hash: Hash(h.Sum(nil)), Size: n}, err
}

// openFile neither blocks if a pipe has taken the file's place, nor follows a symlink that has.
func openFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
}
