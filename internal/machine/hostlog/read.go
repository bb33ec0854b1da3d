package hostlog

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const pollEvery = 100 * time.Millisecond

// Read emits once with the last tail lines of the log in dir, or with all of
// them if tail is zero or less. With follow it then emits new lines until ctx
// ends, and returns nil. A follower that falls two rotations behind misses lines.
func Read(ctx context.Context, dir string, tail int, follow bool, emit func([]Line) error) error {
	r := reader{dir: dir}
	defer r.close()
	text, err := r.next()
	if err != nil {
		return err
	}
	lines := parseLast(text, tail)
	if len(lines) > 0 && len(lines) != tail && wasCut(dir) {
		lines = slices.Insert(lines, 0, Line{Time: lines[0].Time, Source: ownSource, Text: cutNotice})
	}
	if err := emit(lines); err != nil || !follow {
		return err
	}
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		text, err := r.next()
		if err != nil {
			return err
		}
		if lines := parseLast(text, 0); len(lines) > 0 {
			if err := emit(lines); err != nil {
				return err
			}
		}
	}
}

func parseLast(text string, tail int) []Line {
	var lines []Line
	for text != "" && (tail <= 0 || len(lines) < tail) {
		start := strings.LastIndexByte(text[:len(text)-1], '\n') + 1
		if line, ok := parseRecord(text[start : len(text)-1]); ok {
			lines = append(lines, line)
		}
		text = text[:start]
	}
	slices.Reverse(lines)
	return lines
}

// reader keeps open the newest file that it has seen, so that the file keeps
// its identity and its content through rotations.
type reader struct {
	dir        string
	file       *os.File
	unfinished string
}

// next returns the whole records written since the last call.
func (r *reader) next() (string, error) {
	files, err := r.openBoth()
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(files, func(f *os.File) bool { return sameFile(f, r.file) }); i >= 0 {
		closeAll(files[:i+1]...)
		files = files[i+1:]
	}
	text, err := r.readMore()
	for _, f := range files {
		r.close()
		r.file, r.unfinished = f, ""
		more, moreErr := r.readMore()
		text, err = text+more, errors.Join(err, moreErr)
	}
	return text, err
}

// openBoth returns the files that exist, oldest first, as of one moment.
func (r *reader) openBoth() ([]*os.File, error) {
	for {
		older, olderErr := r.open(olderFile)
		current, currentErr := r.open(currentFile)
		again, againErr := r.open(olderFile)
		rotated := again != nil && !sameFile(older, again)
		closeAll(again)
		err := errors.Join(olderErr, currentErr, againErr)
		if err == nil && !rotated {
			return slices.DeleteFunc([]*os.File{older, current}, func(f *os.File) bool { return f == nil }), nil
		}
		closeAll(older, current)
		if err != nil {
			return nil, err
		}
	}
}

func (r *reader) open(name string) (*os.File, error) {
	f, err := os.Open(filepath.Join(r.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return f, err
}

func (r *reader) readMore() (string, error) {
	if r.file == nil {
		return "", nil
	}
	data, err := io.ReadAll(r.file)
	text := r.unfinished + string(data)
	end := strings.LastIndexByte(text, '\n') + 1
	r.unfinished = strings.Clone(text[end:])
	return text[:end], err
}

func (r *reader) close() { closeAll(r.file) }

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		if f != nil {
			_ = f.Close()
		}
	}
}
