package hostlog

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// minRead is the least that is read of a file at once.
const minRead = 1 << 10

// segment is a range of whole records in one file of a log. It keeps no
// descriptor, so that a merge can have one for each of any number of hosts.
type segment struct {
	origin     Origin
	file       fileID
	start, end int64
	// order tells apart segments whose lines have the same time: the older file has the lower.
	order int
	// next is the time of the line that the merge takes next.
	next time.Time
	// notice, if set, is given in place of lines that are not there.
	notice string

	// window has the file's bytes from windowAt on. Between reads it has at most share bytes.
	window   []byte
	windowAt int64
	share    int64
}

// fileID finds a file again after a rotation. A new file may get the inode of a removed one, but not its first time.
type fileID struct {
	inode uint64
	first [len(timeLayout)]byte
}

func identify(f *os.File) (id fileID, size int64, err error) {
	info, err := f.Stat()
	if err != nil || info.Size() < int64(len(id.first)) {
		return id, 0, err
	}
	id.inode = info.Sys().(*syscall.Stat_t).Ino
	_, err = f.ReadAt(id.first[:], 0)
	return id, info.Size(), err
}

// segmentsOf returns a log's files as they are now, oldest first.
func segmentsOf(origin Origin) (segments []*segment, err error) {
	files, err := (&reader{dir: origin.Dir}).openBoth()
	if err != nil {
		return nil, err
	}
	defer closeAll(files...)
	for _, f := range files {
		id, size, err := identify(f)
		if err != nil {
			return nil, err
		}
		if size > 0 {
			segments = append(segments, &segment{origin: origin, file: id, end: size})
		}
	}
	return segments, nil
}

// load fills the window. It fails with fs.ErrNotExist if the file was rotated away or removed.
func (s *segment) load(from, to int64) error {
	// A rotation renames the first to the second, so this order cannot miss the file.
	for _, name := range []string{currentFile, olderFile} {
		if err := s.loadFrom(name, from, to); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return fs.ErrNotExist
}

func (s *segment) loadFrom(name string, from, to int64) error {
	f, err := os.Open(filepath.Join(s.origin.Dir, name))
	if err != nil {
		return err
	}
	defer closeAll(f)
	id, _, err := identify(f)
	if err != nil {
		return err
	}
	if id != s.file {
		return fs.ErrNotExist
	}
	window := make([]byte, to-from)
	if _, err := f.ReadAt(window, from); err != nil {
		return err
	}
	s.window, s.windowAt = window, from
	return nil
}

func (s *segment) shrink() {
	if int64(len(s.window)) > s.share {
		s.window = nil
	}
}

// recordAt returns the record that begins at an offset, with its newline.
func (s *segment) recordAt(offset int64) ([]byte, error) {
	for size := max(s.share, minRead); ; size *= 4 {
		if i := offset - s.windowAt; i >= 0 && i < int64(len(s.window)) {
			rest := s.window[i:]
			if n := bytes.IndexByte(rest, '\n'); n >= 0 {
				return rest[:n+1], nil
			}
			if offset+int64(len(rest)) >= s.end {
				return rest, nil
			}
		}
		if err := s.load(offset, min(offset+size, s.end)); err != nil {
			return nil, err
		}
	}
}

// recordBefore returns the record that ends at an offset, with its newline.
func (s *segment) recordBefore(offset int64) ([]byte, error) {
	for size := max(s.share, minRead); ; size *= 4 {
		if i := offset - s.windowAt; i > 0 && i <= int64(len(s.window)) {
			begin := bytes.LastIndexByte(s.window[:i-1], '\n') + 1
			if begin > 0 || s.windowAt == 0 {
				return s.window[begin:i], nil
			}
		}
		if err := s.load(max(offset-size, 0), offset); err != nil {
			return nil, err
		}
	}
}

func parseWhole(record []byte) (Line, bool) {
	record, whole := bytes.CutSuffix(record, []byte("\n"))
	line, ok := parseRecord(string(record))
	return line, ok && whole
}

// first returns the segment's first line and the size of its record, which is zero if
// there is none. It drops the damaged records before that line.
func (s *segment) first() (Line, int64) {
	for s.start < s.end {
		record, err := s.recordAt(s.start)
		if err != nil {
			s.fail(err)
			break
		}
		if line, ok := parseWhole(record); ok {
			return line, int64(len(record))
		}
		s.start += int64(len(record))
	}
	return Line{}, 0
}

// before returns the time and the offset of the last line that ends at or before an offset, and is not before floor.
func (s *segment) before(offset, floor int64) (at time.Time, begin int64, found bool) {
	for offset > floor && s.notice == "" {
		record, err := s.recordBefore(offset)
		if err != nil {
			s.fail(err)
			break
		}
		offset -= int64(len(record))
		if line, ok := parseWhole(record); ok {
			return line.Time, offset, true
		}
	}
	return at, floor, false
}

// back returns the offset of the oldest line in the run of lines at the segment's end whose times fit.
func (s *segment) back(fits func(time.Time) bool) int64 {
	for offset := s.end; ; {
		at, begin, found := s.before(offset, s.start)
		if !found || !fits(at) {
			return offset
		}
		offset = begin
	}
}

func (s *segment) fail(err error) {
	s.start, s.end, s.notice = 0, 0, noticeOf(err)
}

// noticeOf leaves out the error's path, which is not the reader's business.
func noticeOf(err error) string {
	if errors.Is(err, fs.ErrNotExist) {
		return goneNotice
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return "the log could not be read: " + err.Error()
}
