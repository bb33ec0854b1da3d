package cluster

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const appliedFile = "applied"

// appliedMark notes, outside the log, the highest entry that this node has applied. Raft never takes such an entry
// back, so a log that ends before the mark has lost its end, which no checksum shows.
//
// An entry is on disk before it is applied. So the mark needs no flush: a crash can only leave it too low, or unreadable.
type appliedMark struct {
	file  *os.File
	index uint64
}

func openAppliedMark(dir string) (*appliedMark, error) {
	file, err := os.OpenFile(filepath.Join(dir, appliedFile), os.O_WRONLY|os.O_CREATE, 0o600)
	return &appliedMark{file: file, index: readAppliedMark(dir)}, err
}

// readAppliedMark returns zero if there is no sound mark.
func readAppliedMark(dir string) uint64 {
	stored, _ := os.ReadFile(filepath.Join(dir, appliedFile)) // what is not read fails the checksum
	value, err := checkedValue([]byte(appliedFile), stored)
	if err != nil || len(value) != numberSize {
		return 0
	}
	return binary.BigEndian.Uint64(value)
}

func (m *appliedMark) raise(index uint64) {
	if index > m.index {
		m.index = index
		value := number(index)
		_, _ = m.file.WriteAt(append(value, checksum([]byte(appliedFile), value)...), 0) // the next entry writes it again
	}
}

// checkEnd fails if neither the log nor a snapshot reaches the mark.
func (s *checkedStore) checkEnd(dir string) error {
	end, err := s.LastIndex()
	if err != nil {
		return err
	}
	applied := readAppliedMark(dir)
	if max(end, newestSnapshot(dir)) < applied {
		return fmt.Errorf("the Raft log is %w: it ends at entry %d, and this node has applied entry %d; the file was cut short, or is an older copy", ErrDamaged, end, applied)
	}
	return nil
}

// newestSnapshot returns the index of the last entry that a snapshot contains. Like Raft, it ignores a folder that it cannot read.
func newestSnapshot(dir string) (index uint64) {
	folders, _ := os.ReadDir(filepath.Join(dir, "snapshots"))
	for _, folder := range folders {
		var meta struct{ Index uint64 }
		text, _ := os.ReadFile(filepath.Join(dir, "snapshots", folder.Name(), "meta.json"))
		if json.Unmarshal(text, &meta) == nil && !strings.HasSuffix(folder.Name(), ".tmp") {
			index = max(index, meta.Index)
		}
	}
	return index
}
