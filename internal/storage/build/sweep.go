package build

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"torpor/internal/machine/disk"
)

// Sweep removes the builds that keep rejects and whose last Put or Get was
// before olderThan. It returns their IDs, even when it fails for some others.
func (s *Cache) Sweep(keep func(id string) bool, olderThan time.Time) ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	var removed []string
	var errs []error
	for _, item := range entries {
		id := item.Name()
		if !validID(id) || keep(id) {
			continue
		}
		trash, err := s.withdraw(id, olderThan)
		if trash != "" {
			removed = append(removed, id)
		}
		if trash != "" && err == nil {
			err = disk.RemoveAll(trash)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("remove build %s: %w", id, err))
		}
	}
	return removed, errors.Join(errs...)
}

// withdraw renames an unused build aside, so that a crash never leaves part of
// one under its ID. It returns the new path, or nothing if the build stays.
func (s *Cache) withdraw(id string, olderThan time.Time) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := os.Stat(s.labelPath(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if s.lacks(id) || err == nil && !info.ModTime().Before(olderThan) {
		return "", nil
	}
	trash := filepath.Join(s.dir, fmt.Sprintf("%s%s-%d", scratchPrefix, id, time.Now().UnixNano()))
	if err := os.Rename(s.Path(id), trash); err != nil {
		return "", err
	}
	if err := disk.SyncDir(s.dir); err != nil {
		return trash, err
	}
	return trash, disk.RemoveAll(s.labelPath(id))
}
