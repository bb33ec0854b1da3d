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
		gone, err := c.remove(id, func(used time.Time) bool { return used.Before(olderThan) })
		if gone {
			removed = append(removed, id)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("remove build %s: %w", id, err))
		}
	}
	return removed, errors.Join(errs...)
}

// Erase removes a build at once, if the cache has it as a build of app.
func (c *Cache) Erase(app, id string) (found bool, err error) {
	info, err := c.Get(id)
	if c.lacks(id) || err == nil && info.Config.Name != app {
		return false, nil
	}
	if err != nil && c.appOf(id) != app {
		return false, err
	}
	return c.remove(id, func(time.Time) bool { return true })
}

// remove removes a build if unused accepts the time of its last use.
func (c *Cache) remove(id string, unused func(time.Time) bool) (gone bool, err error) {
	trash, err := c.moveToTrash(id, unused)
	if trash == "" {
		return false, err
	}
	return true, errors.Join(err, disk.RemoveAll(trash), disk.RemoveAll(trash+imageSuffix))
}

// moveToTrash renames an unused build aside, so that a crash never leaves part of
// one under its ID. It returns the new path, or nothing if the build stays.
func (c *Cache) moveToTrash(id string, unused func(time.Time) bool) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, err := os.Stat(c.labelPath(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if c.lacks(id) || err == nil && !unused(info.ModTime()) {
		return "", nil
	}
	trash := filepath.Join(c.dir, fmt.Sprintf("%s%s-%d", scratchPrefix, id, time.Now().UnixNano()))
	if err := os.Rename(c.Path(id), trash); err != nil {
		return "", err
	}
	if err := disk.SyncDir(c.dir); err != nil {
		return trash, err
	}
	if err := os.Rename(c.Path(id)+imageSuffix, trash+imageSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return trash, err
	}
	return trash, errors.Join(disk.RemoveAll(c.Path(id)+manifestSuffix), disk.RemoveAll(c.labelPath(id)))
}
