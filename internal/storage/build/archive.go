package build

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
)

// WriteArchive writes a build that fits an archive as a gzipped tar. It calls
// progress, if not nil, with how many of s.Bytes are done.
func (s *Source) WriteArchive(w io.Writer, progress func(doneBytes int64)) error {
	return s.manifest.writeArchive(w, s.open, progress)
}

func (m *Manifest) writeArchive(w io.Writer, open opener, progress func(int64)) error {
	if !m.FitsArchive() {
		return ErrNeedsUpgrade
	}
	// The compressor writes a few hundred bytes at a time.
	buffered := bufio.NewWriterSize(w, copyBuffer)
	zipped, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zipped)
	content, buf := &progressWriter{w: archive, progress: progress}, make([]byte, copyBuffer)
	for at, e := range m.all() {
		header := &tar.Header{Name: at.name, Typeflag: tar.TypeReg, Mode: int64(e.mode()), Size: e.Size, Linkname: e.Target}
		switch e.Kind {
		case Folder:
			header.Typeflag = tar.TypeDir
		case Symlink:
			header.Typeflag = tar.TypeSymlink
		default:
		}
		err := archive.WriteHeader(header)
		if err == nil && e.isFile() {
			err = open.copyUnchanged(content, at, e.Content, buf)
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

// progressWriter reports how many bytes have been written through it.
type progressWriter struct {
	w        io.Writer
	done     int64
	progress func(int64)
}

func (w *progressWriter) Write(p []byte) (int, error) {
	n, err := w.w.Write(p)
	w.done += int64(n)
	if w.progress != nil {
		w.progress(w.done)
	}
	return n, err
}
