// Package hostlog keeps a host's output on disk, within a bound.
package hostlog

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// ownSource marks the lines that the node itself writes.
const ownSource = "torpor"

const (
	currentFile = "log"
	olderFile   = "log.1"
	// cutFile is empty, and says that a rotation has dropped lines.
	cutFile = "log.cut"
)

// Log is one host's log. It keeps no descriptor open between writes. A line that
// cannot be written is dropped, so a full disk never stops the app.
type Log struct {
	feed      *Feed
	origin    Origin
	fileBytes int64
	mu        *sync.Mutex
}

// Note adds a message from the node, under the source "torpor".
func (l *Log) Note(text string) {
	var s splitter
	l.write(ownSource, append(s.feed([]byte(text)), s.flush()...))
}

func (l *Log) write(source string, texts []string) {
	if len(texts) == 0 {
		return
	}
	space := int(l.fileBytes) - len(timeLayout) - len(source) - len("  \n")
	if space <= 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	prefix := l.feed.publish(l.origin, source, texts).Format(timeLayout) + " " + source + " "
	var records []byte
	for _, text := range texts {
		if len(text) > space {
			text = strings.ToValidUTF8(text[:space], "")
		}
		records = append(append(append(records, prefix...), text...), '\n')
	}
	path := filepath.Join(l.origin.Dir, currentFile)
	for {
		n, err := l.appendWhatFits(path, records)
		records = records[n:]
		if err != nil || len(records) == 0 {
			return
		}
		if l.rotate() != nil {
			return
		}
	}
}

func (l *Log) rotate() error {
	older := filepath.Join(l.origin.Dir, olderFile)
	if exists(older) {
		_ = os.WriteFile(filepath.Join(l.origin.Dir, cutFile), nil, 0o600) // only a reader's notice depends on it
	}
	return os.Rename(filepath.Join(l.origin.Dir, currentFile), older)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// appendWhatFits writes as many whole records as fit in the file.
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
	space := min(max(l.fileBytes-size, 0), int64(len(records)))
	return f.Write(records[:bytes.LastIndexByte(records[:space], '\n')+1])
}
