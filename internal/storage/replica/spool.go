package replica

import (
	"errors"
	"io"
	"os"

	"torpor/internal/machine/disk"
)

// spoolMemory is how much of a round is kept in memory before it goes to disk.
const spoolMemory = 1 << 20

// spool keeps a round's bytes as they were captured, however the app goes on.
// Its start is in a file, and the rest in memory.
type spool struct {
	dir     string
	room    func(spooled int64) error
	file    *os.File
	flushed int64
	tail    []byte
}

// add keeps a copy of data, and returns where. After an error the spool is as it was.
func (s *spool) add(data []byte) (at int64, err error) {
	if len(s.tail)+len(data) > spoolMemory {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	at = s.flushed + int64(len(s.tail))
	s.tail = append(s.tail, data...)
	return at, nil
}

func (s *spool) flush() (err error) {
	if s.room != nil {
		if err := s.room(s.flushed + int64(len(s.tail))); err != nil {
			return err
		}
	}
	if s.file == nil {
		s.file, err = disk.Unnamed(s.dir)
		if err != nil {
			return err
		}
	}
	if _, err := s.file.WriteAt(s.tail, s.flushed); err != nil {
		return err
	}
	s.flushed, s.tail = s.flushed+int64(len(s.tail)), s.tail[:0]
	return nil
}

func (s *spool) ReadAt(buf []byte, at int64) (n int, err error) {
	if at < s.flushed {
		n, err = s.file.ReadAt(buf[:min(int64(len(buf)), s.flushed-at)], at)
	}
	if err == nil && n < len(buf) {
		n += copy(buf[n:], s.tail[at+int64(n)-s.flushed:])
	}
	return n, err
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // it has no name, and nothing reads it again
	}
}

// inPlace reads a file that nothing writes to, so that the first round of an epoch needs no copy of it.
type inPlace struct {
	r     *Replica
	name  string
	stamp disk.Stamp
}

var _ io.ReaderAt = (*inPlace)(nil)

func (p *inPlace) ReadAt(buf []byte, at int64) (int, error) {
	source, err := p.r.openFile(p.name)
	if err != nil {
		return 0, err
	}
	defer func() { _ = source.Close() }()
	n, err := source.ReadAt(buf, at)
	if now, statErr := stampOfOpen(source); statErr != nil || !sameContent(now, p.stamp) {
		return 0, errors.New(p.name + " was changed while no process of the host ran")
	}
	return n, err
}
