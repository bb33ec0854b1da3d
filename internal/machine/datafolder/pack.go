// Package datafolder moves a host's data folder in and out of a tar, and checks
// the databases in one and reads their schemas.
package datafolder

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"torpor/internal/core/fault"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/untar"
	"torpor/internal/machine/xattr"
)

const copyBuffer = 128 << 10

// Measure returns the size of the files that Pack would read.
func Measure(path string) (int64, error) {
	s, err := openSource(path)
	if err != nil {
		return 0, err
	}
	defer s.close()
	items, err := s.list()
	var total int64
	for _, it := range items {
		if it.info.Mode().IsRegular() && it.link == "" {
			total += it.info.Size()
		}
	}
	return total, err
}

// Pack writes a tar of what is in the folder at path, or of the one file there.
// A single SQLite database brings its -wal and -journal along. Pack calls
// progress, if not nil, with how many of Measure's bytes are done. If it fails,
// the tar has no end marker, and Unpack refuses it.
func Pack(w io.Writer, path string, progress func(done int64)) error {
	return pack(w, path, nil, progress)
}

// PackOwned is Pack with owners in the tar's headers, by name in the archive. An entry without one is given to root.
func PackOwned(w io.Writer, path string, owners hostdir.Owners) error {
	return pack(w, path, owners, nil)
}

func pack(w io.Writer, path string, owners hostdir.Owners, progress func(done int64)) error {
	s, err := openSource(path)
	if err != nil {
		return err
	}
	defer s.close()
	items, err := s.list()
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, copyBuffer)
	p := packer{source: s, archive: tar.NewWriter(buffered), owners: owners, progress: progress, buf: make([]byte, copyBuffer)}
	if err := p.addTop(); err != nil {
		return err
	}
	for _, it := range items {
		if err := p.add(it); err != nil {
			return err
		}
	}
	// A database and its log must be from the same moment, so every file must be
	// unchanged through the whole packing, not only while it was copied.
	if err := s.confirm(items); err != nil {
		return err
	}
	if err := p.archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

type packer struct {
	*source
	archive  *tar.Writer
	owners   hostdir.Owners
	progress func(int64)
	done     int64
	buf      []byte
}

// addTop gives the packed folder itself an entry if it has extended attributes.
func (p *packer) addTop() error {
	if p.only != "" {
		return nil
	}
	top, err := p.describe(".", ".")
	if err != nil {
		return p.unreadable(err)
	}
	set, err := p.xattrsOf(top)
	if err != nil || set == "" {
		return err
	}
	return p.add(top)
}

func (p *packer) xattrsOf(it item) (xattr.Set, error) {
	if it.info.Mode().Type() == fs.ModeSymlink || it.link != "" {
		return "", nil
	}
	set, err := readXattrs(p.root, it.name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", changed(it.as)
	} else if err != nil {
		return "", p.unreadable(fmt.Errorf("%q: %w", it.as, err))
	}
	return set, nil
}

func readXattrs(root *os.Root, name string) (xattr.Set, error) {
	f, err := openFile(root, name)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	return xattr.Read(f)
}

func (p *packer) add(it item) error {
	xattrs, err := p.xattrsOf(it)
	if err != nil {
		return err
	}
	// Only the PAX format keeps fractions of a second.
	header := &tar.Header{Name: it.as, Mode: int64(it.info.Mode().Perm()), ModTime: it.info.ModTime(), Format: tar.FormatPAX}
	header.PAXRecords = untar.XattrRecords(xattrs)
	owner := p.owners[it.as]
	header.Uid, header.Gid = int(owner.UID), int(owner.GID)
	switch {
	case it.info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, it.as+"/"
	case it.link != "":
		header.Typeflag, header.Linkname = tar.TypeLink, it.link
	case it.info.Mode().IsRegular():
		header.Typeflag, header.Size = tar.TypeReg, it.info.Size()
	default:
		header.Typeflag, header.Linkname = tar.TypeSymlink, it.target
	}
	if err := p.archive.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	return p.copy(it)
}

func (p *packer) copy(it item) error {
	f, err := openFile(p.root, it.name)
	if errors.Is(err, fs.ErrNotExist) {
		return changed(it.as)
	} else if err != nil {
		return p.unreadable(err)
	}
	defer func() { _ = f.Close() }()
	for left := it.info.Size(); left > 0; {
		n, err := io.ReadFull(f, p.buf[:min(left, copyBuffer)])
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return changed(it.as)
		} else if err != nil {
			return p.unreadable(err)
		}
		if _, err := p.archive.Write(p.buf[:n]); err != nil {
			return err
		}
		left -= int64(n)
		p.done += int64(n)
		if p.progress != nil {
			p.progress(p.done)
		}
	}
	return nil
}

// openFile does not block if a pipe has taken the file's place.
func openFile(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func changed(name string) error {
	return fault.New(fault.Conflict, "%q changed while the data was being read; stop whatever writes there, and try again", name)
}
