package untar

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"

	"torpor/internal/core/fault"
)

const (
	readBuffer = 128 << 10
	maxPadding = 4 << 20
	// A tar has its magic word at this offset of each header.
	magicAt, magic = 257, "ustar"
)

// Sniff reports whether r begins as a tar or a gzipped tar does.
func Sniff(r io.Reader) bool {
	plain, err := decompress(r)
	return err == nil && beginsAsTar(bufio.NewReader(plain))
}

func beginsAsTar(r *bufio.Reader) bool {
	head, err := r.Peek(magicAt + len(magic))
	return err == nil && string(head[magicAt:]) == magic
}

func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, readBuffer)
	head, err := buffered.Peek(3)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(head, []byte{0x1f, 0x8b, 8}) {
		return buffered, nil
	}
	return gzip.NewReader(buffered)
}

// noEOF makes the end of a stream an error. Without it, archive/tar mistakes a
// stream that is cut between two entries for a whole archive.
type noEOF struct{ r io.Reader }

func (e noEOF) Read(p []byte) (int, error) {
	n, err := e.r.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// upload reports a failed read as a damaged archive, so that it is not mistaken
// for a failure of the node's disk.
type upload struct {
	r     io.Reader
	rules Rules
}

func (u upload) Read(p []byte) (int, error) {
	n, err := u.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = u.rules.damaged(err)
	}
	return n, err
}

// readPadding checks gzip's sum and lets the sender finish. Anything but zeros
// after the end marker may be files that would be silently left out.
func (r Rules) readPadding(plain io.Reader) error {
	rest, err := io.ReadAll(io.LimitReader(plain, maxPadding+1))
	if err != nil {
		return r.damaged(err)
	}
	if len(rest) > maxPadding || slices.ContainsFunc(rest, func(b byte) bool { return b != 0 }) {
		return fault.New(r.Code, "the archive is refused: it goes on after its end marker; pack the files again, as one archive")
	}
	return nil
}

func (r Rules) damaged(err error) error {
	if fault.CodeOf(err) != fault.Internal {
		return err
	}
	return fault.New(r.Code, "the archive is cut short, damaged, or not a tar or gzipped tar (%w); send it again", err)
}
