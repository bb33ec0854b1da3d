package build

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// Source is a folder that has been checked and hashed.
type Source struct {
	ID     string
	Config config.Config
	Files  int // files and symlinks
	Bytes  int64

	dir     string
	listing listing
}

// Scan checks the folder dir and works out its ID. The ID depends on paths,
// contents, symlink targets and execute bits, and on no time or owner. A .git
// at the top is left out.
func Scan(dir string) (*Source, error) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.New(fault.InvalidBuild, "%s does not exist; give the folder that contains %s", dir, config.FileName)
	case err == nil && !info.IsDir():
		return nil, fault.New(fault.InvalidBuild, "%s is not a folder; give the folder that contains %s", dir, config.FileName)
	}
	source, err := scan(dir)
	if fault.CodeOf(err) == fault.Internal {
		return nil, fault.New(fault.InvalidBuild, "read the build in %s: %w", dir, err)
	}
	return source, err
}

func scan(dir string) (*Source, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	// The wrong folder may be huge, so this comes before the walk.
	if _, err := root.Lstat(config.FileName); errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.InvalidBuild, `%s has no %s; add one with at least name = "notes" and run = ["./server"]`, dir, config.FileName)
	}
	s := &Source{listing: listing{}}
	s.dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := s.listing.list(root, "."); err != nil {
		return nil, err
	}
	s.Config, err = s.listing.check(root)
	if err != nil {
		return nil, err
	}
	if err := s.listing.hashFiles(root); err != nil {
		return nil, err
	}
	s.ID = s.listing.id()
	s.Files, s.Bytes = s.listing.totals()
	return s, nil
}

// WriteArchive writes the build as a gzipped tar. It calls progress, if not
// nil, with how many of s.Bytes are done.
func (s *Source) WriteArchive(w io.Writer, progress func(doneBytes int64)) error {
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return fault.New(fault.InvalidBuild, "read the build: %w", err)
	}
	defer func() { _ = root.Close() }()
	return s.listing.writeArchive(root, w, progress)
}

func (l listing) writeArchive(root *os.Root, w io.Writer, progress func(int64)) error {
	// The compressor writes a few hundred bytes at a time.
	buffered := bufio.NewWriterSize(w, copyBuffer)
	zipped, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zipped)
	content, buf := &progressWriter{w: archive, progress: progress}, make([]byte, copyBuffer)
	for _, name := range l.paths() {
		e := l[name]
		header := &tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: int64(e.mode()), Size: e.size, Linkname: e.target}
		switch e.kind {
		case folder:
			header.Typeflag = tar.TypeDir
		case symlink:
			header.Typeflag = tar.TypeSymlink
		default:
		}
		err := archive.WriteHeader(header)
		if err == nil && e.isFile() {
			err = copyUnchanged(content, root, name, e, buf)
		}
		if err != nil {
			return fmt.Errorf("pack the build: %w", err)
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	if err := zipped.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func copyUnchanged(w io.Writer, root *os.Root, name string, e entry, buf []byte) error {
	changed := func() error {
		return fault.New(fault.InvalidBuild, "%q changed while the build was being sent; stop whatever writes to the folder, and deploy again", name)
	}
	f, err := openFile(root, name)
	if errors.Is(err, fs.ErrNotExist) {
		return changed()
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Size() != e.size {
		return changed()
	}
	_, hash, err := copyHashed(w, io.LimitReader(f, e.size), buf)
	if err == nil && hash != e.hash {
		return changed()
	}
	return err
}

// progressWriter reports how many bytes have been written through it.
type progressWriter struct {
	w        io.Writer
	done     int64
	progress func(int64)
}

func (m *progressWriter) Write(p []byte) (int, error) {
	n, err := m.w.Write(p)
	m.done += int64(n)
	if m.progress != nil {
		m.progress(m.done)
	}
	return n, err
}
