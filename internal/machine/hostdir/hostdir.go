// Package hostdir owns the layout of one incarnation's folder on a node.
package hostdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"torpor/internal/machine/disk"
)

// The names of the saved folders. Paths in the store begin with them.
const (
	DataFolder  = "data"
	HomeFolder  = "home"
	PathsFolder = "paths"
)

// The folders in PathsFolder: PathsRoot/var/lib/x is the app's /var/lib/x, and PathsBuild/uploads is uploads in its build.
const (
	PathsRoot  = PathsFolder + "/root"
	PathsBuild = PathsFolder + "/build"
)

// SavedFolders lists the saved folders.
var SavedFolders = []string{DataFolder, HomeFolder, PathsFolder}

// IsOptional reports whether a copy may lack a saved folder. A restore makes the others even if the point lacks them.
func IsOptional(folder string) bool { return folder == PathsFolder }

// Dir is the path of an incarnation's folder. It is made by the first wake.
type Dir string

// In returns the folder of an incarnation under the node's hosts folder.
func In(hosts, incarnation string) Dir { return Dir(filepath.Join(hosts, incarnation)) }

func (d Dir) join(name string) string { return filepath.Join(string(d), name) }

// Saved returns the path of one of SavedFolders.
func (d Dir) Saved(folder string) string { return d.join(folder) }

// Data returns the app's data folder.
func (d Dir) Data() string { return d.join(DataFolder) }

// Home returns the app's HOME.
func (d Dir) Home() string { return d.join(HomeFolder) }

// Paths returns the folder that has the [data] paths and an image's volumes. It is made with the first of them.
func (d Dir) Paths() string { return d.join(PathsFolder) }

// FirstHome returns where format 1 kept HOME, which it did not save.
func (d Dir) FirstHome() string { return filepath.Join(d.Scratch(), "home") }

// TakeInHome moves a HOME that format 1 left among the saved folders.
func (d Dir) TakeInHome() error {
	if info, err := os.Lstat(d.FirstHome()); err != nil || !info.IsDir() {
		return nil
	}
	err := os.Rename(d.FirstHome(), d.Home())
	if errors.Is(err, fs.ErrExist) {
		// An older release has run the host since, and its HOME lacks what is saved.
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(disk.SyncDir(d.Scratch()), disk.SyncDir(string(d)))
}

// HasUnsavedHome reports whether the last clean stop was in format 1, and HOME has anything besides .cache.
func (d Dir) HasUnsavedHome() bool {
	if _, err := os.Lstat(filepath.Join(d.Replica(), "state.json")); err != nil {
		return false
	}
	return hasMoreThanCache(d.FirstHome()) || hasMoreThanCache(d.Home())
}

// hasMoreThanCache is true for a folder that cannot be read, which may contain anything.
func hasMoreThanCache(home string) bool {
	entries, err := os.ReadDir(home)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != ".cache" })
}

// TakeData moves the saved folders and replication's files here from another folder of this layout.
func (d Dir) TakeData(from Dir) error {
	if err := os.Rename(from.Replica(), d.Replica()); err != nil {
		return err
	}
	if err := d.TakeFolders(from); err != nil {
		return err
	}
	return disk.SyncDir(string(d))
}

// TakeFolders is TakeData for the saved folders alone. It flushes nothing.
func (d Dir) TakeFolders(from Dir) error {
	for _, folder := range SavedFolders {
		err := os.Rename(from.Saved(folder), d.Saved(folder))
		if errors.Is(err, fs.ErrNotExist) && IsOptional(folder) {
			continue
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Scratch returns the folder of what need not survive: TMPDIR and sockets.
func (d Dir) Scratch() string { return d.join("scratch") }

// SpareScratch returns the scratch folder of a build that starts beside a running one.
func (d Dir) SpareScratch() string { return d.join("scratch-2") }

// Replica returns the folder of replication's own files.
func (d Dir) Replica() string { return d.join("replica") }

// LastCompaction returns the file that records the last compaction.
func (d Dir) LastCompaction() string { return d.join("tidied.json") }

// LastUsed returns when the host last woke or stopped.
func (d Dir) LastUsed() time.Time {
	info, err := os.Stat(d.join("record"))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// RemoveData removes the saved folders, replication's files and both scratch folders.
func (d Dir) RemoveData() error {
	var err error
	for _, folder := range SavedFolders {
		err = errors.Join(err, disk.RemoveAll(d.Saved(folder)))
	}
	return errors.Join(err, disk.RemoveAll(d.Replica()), disk.RemoveAll(d.Scratch()), disk.RemoveAll(d.SpareScratch()))
}

// Remove deletes the folder for good.
func (d Dir) Remove() error {
	if _, err := os.Lstat(string(d)); os.IsNotExist(err) {
		return nil
	}
	if err := disk.RemoveAll(string(d)); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(string(d)))
}
