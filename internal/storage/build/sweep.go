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
func (c *Cache) Sweep(keep func(id string) bool, olderThan time.Time) ([]string, error) {
	entries, err := os.ReadDir(c.dir)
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
		trash, err := c.moveToTrash(id, olderThan)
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

// moveToTrash renames an unused build aside, so that a crash never leaves part of
// one under its ID. It returns the new path, or nothing if the build stays.
func (c *Cache) moveToTrash(id string, olderThan time.Time) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, err := os.Stat(c.labelPath(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if c.lacks(id) || err == nil && !info.ModTime().Before(olderThan) {
		return "", nil
	}
	trash := filepath.Join(c.dir, fmt.Sprintf("%s%s-%d", scratchPrefix, id, time.Now().UnixNano()))
	if err := os.Rename(c.Path(id), trash); err != nil {
		return "", err
	}
	if err := disk.SyncDir(c.dir); err != nil {
		return trash, err
	}
	return trash, disk.RemoveAll(c.labelPath(id))
}
