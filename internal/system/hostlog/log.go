// Package hostlog keeps a host's output on disk, within a bound.
package hostlog

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	currentFile = "log"
	olderFile   = "log.1"
)

// Log is one host's log. It holds no descriptor between writes. A line that
// cannot be written is dropped, so a full disk never stops the app.
type Log struct {
	dir       string
	fileBytes int64
	mu        sync.Mutex
}

// New returns the log in a host's folder, whose two files together take at
// most maxBytes. A host must have only one Log in use at a time.
func New(dir string, maxBytes int64) *Log {
	return &Log{dir: dir, fileBytes: maxBytes / 2}
}

// Note adds the node's own words, under the source "torpor".
func (l *Log) Note(text string) {
	var s splitter
	l.write("torpor", append(s.feed([]byte(text)), s.flush()...))
}

func (l *Log) write(source string, texts []string) {
	if len(texts) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	prefix := time.Now().UTC().Format(timeLayout) + " " + source + " "
	room := int(l.fileBytes) - len(prefix) - 1
	if room <= 0 {
		return
	}
	var records []byte
	for _, text := range texts {
		if len(text) > room {
			text = strings.ToValidUTF8(text[:room], "")
		}
		records = append(append(append(records, prefix...), text...), '\n')
	}
	path := filepath.Join(l.dir, currentFile)
	for {
		n, err := l.appendWhatFits(path, records)
		if records = records[n:]; err != nil || len(records) == 0 {
			return
		}
		if os.Rename(path, filepath.Join(l.dir, olderFile)) != nil {
			return
		}
	}
}

// appendWhatFits writes as many whole records as the file has room for.
func (l *Log) appendWhatFits(path string, records []byte) (int, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	size := info.Size()
	if size > 0 && size < l.fileBytes {
		// A crash or a full disk can leave half a record, which must not swallow the next.
		var last [1]byte
		if _, err := f.ReadAt(last[:], size-1); err == nil && last[0] != '\n' {
			if _, err := f.WriteString("\n"); err != nil {
				return 0, err
			}
			size++
		}
	}
	room := min(max(l.fileBytes-size, 0), int64(len(records)))
	return f.Write(records[:bytes.LastIndexByte(records[:room], '\n')+1])
}
