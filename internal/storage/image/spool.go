package image

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"torpor/internal/storage/build"
)

// spool keeps the contents of an image's files, end to end, in one temporary file that has no name.
type spool struct {
	file    *os.File
	w       *bufio.Writer
	size    int64
	offsets map[build.Content]int64
	buf     []byte
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "torpor-image-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s := &spool{file: file, offsets: map[build.Content]int64{}, buf: make([]byte, 128<<10)}
	s.w = bufio.NewWriterSize(spoolWriter{file}, 256<<10)
	return s, nil
}

type spoolWriter struct{ file *os.File }

func (w spoolWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if err != nil {
		err = fmt.Errorf("%w; set TMPDIR to a folder with room for the unpacked image", err)
	}
	return n, err
}

func (s *spool) add(r io.Reader) (build.Content, error) {
	content, err := build.CopyHashed(s.w, r, s.buf)
	s.offsets[content] = s.size
	s.size += content.Size
	return content, err
}

func (s *spool) flush() error { return s.w.Flush() }

// Open implements build.ImageContents.
func (s *spool) Open(content build.Content) io.Reader {
	return io.NewSectionReader(s.file, s.offsets[content], content.Size)
}

// Close implements build.ImageContents.
func (s *spool) Close() error { return s.file.Close() }
