// Package build turns a folder into an immutable, content-addressed build, and
// keeps a node's builds.
package build

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"

	"torpor/internal/core/fault"
)

const (
	idLength = 40
	// maxPath bounds the memory that a listing takes.
	maxPath = 1024
)

// kind is part of a build's ID, so its values never change.
type kind byte

const (
	folder     kind = 'd'
	plain      kind = 'f'
	executable kind = 'x'
	symlink    kind = 'l'
)

type entry struct {
	kind   kind
	target string
	size   int64
	hash   [sha256.Size]byte
}

func (e entry) isFile() bool { return e.kind == plain || e.kind == executable }

func (e entry) mode() fs.FileMode {
	switch e.kind {
	case plain:
		return 0o444
	case executable:
		return 0o555
	default:
		return 0o755
	}
}

func fileKind(mode fs.FileMode) kind {
	if mode&0o111 != 0 {
		return executable
	}
	return plain
}

// listing is everything in a build, by slash-separated path.
type listing map[string]entry

// paths returns the sorted paths, so each folder comes before its content.
func (l listing) paths() []string { return slices.Sorted(maps.Keys(l)) }

// id hashes the listing. NUL ends each field, since no path or target has one.
func (l listing) id() string {
	h := sha256.New()
	_, _ = io.WriteString(h, "torpor build 1\x00")
	for _, name := range l.paths() {
		e := l[name]
		detail := e.target
		if e.isFile() {
			detail = hex.EncodeToString(e.hash[:])
		}
		_, _ = fmt.Fprintf(h, "%c\x00%s\x00%s\x00", e.kind, name, detail)
	}
	return hex.EncodeToString(h.Sum(nil))[:idLength]
}

func (l listing) totals() (files int, bytes int64) {
	for _, e := range l {
		if e.kind != folder {
			files++
		}
		bytes += e.size
	}
	return files, bytes
}

// list adds what is below dir, without reading any file.
func (l listing) list(root *os.Root, dir string) error {
	f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	found, err := f.ReadDir(-1)
	_ = f.Close()
	if err != nil {
		return err
	}
	for _, item := range found {
		name := path.Join(dir, item.Name())
		if name == ".git" {
			continue
		}
		if len(name) > maxPath {
			return pathTooLong(name)
		}
		info, err := item.Info()
		if err != nil {
			return err
		}
		var e entry
		switch mode := info.Mode(); {
		case mode.IsDir():
			e.kind, err = folder, l.list(root, name)
		case mode.IsRegular():
			e.kind, e.size = fileKind(mode), info.Size()
		case mode&fs.ModeSymlink != 0:
			e.kind = symlink
			e.target, err = root.Readlink(name)
		default:
			err = fault.New(fault.InvalidBuild, "%q is a socket, pipe or device, which a build cannot contain; remove it", name)
		}
		if err != nil {
			return err
		}
		l[name] = e
	}
	return nil
}

func pathTooLong(name string) error {
	return fault.New(fault.InvalidBuild, "the path %.80q... is longer than %d bytes; shorten it", name, maxPath)
}

func (l listing) hashFiles(root *os.Root) error {
	buf := make([]byte, copyBuffer)
	for name, e := range l {
		if !e.isFile() {
			continue
		}
		f, err := openFile(root, name)
		if err != nil {
			return err
		}
		e.size, e.hash, err = copyHashed(io.Discard, f, buf)
		_ = f.Close()
		if err != nil {
			return err
		}
		l[name] = e
	}
	return nil
}

const copyBuffer = 128 << 10

func copyHashed(w io.Writer, r io.Reader, buf []byte) (int64, [sha256.Size]byte, error) {
	h := sha256.New()
	n, err := io.CopyBuffer(w, io.TeeReader(r, h), buf)
	return n, [sha256.Size]byte(h.Sum(nil)), err
}

// openFile does not block if a pipe has taken the file's place.
func openFile(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}
