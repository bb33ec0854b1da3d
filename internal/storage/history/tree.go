package history

import (
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/xattr"
)

var unixKinds = map[Kind]uint32{File: unix.S_IFREG, Folder: unix.S_IFDIR, Symlink: unix.S_IFLNK}

// arrange gives the copy the point's names and no others, and finds out what content it lacks.
func (b *bringing) arrange(ctx context.Context, items []*item) error {
	named := make(map[string]bool, len(items))
	for _, it := range items {
		named[it.Path] = true
		if it.Kind != File || it.Link != "" {
			delete(b.known, it.Path)
		}
	}
	maps.DeleteFunc(b.known, func(name string, _ *Known) bool { return !named[name] })
	for _, folder := range SavedFolders {
		if named[folder] {
			continue
		}
		if err := disk.RemoveAll(filepath.Join(b.Dir, folder)); err != nil {
			return err
		}
	}
	b.countLinks(items)
	// That has opened folders which may be replaced below.
	b.folders.rewind()
	// In a folder that was just made, nothing need be looked for.
	made := map[string]bool{}
	for _, it := range items {
		if it.Link != "" {
			continue
		}
		var stat unix.Stat_t
		found, err := false, ctx.Err()
		if err == nil && !made[path.Dir(it.Path)] {
			stat, found, err = b.usable(it)
		}
		switch {
		case err != nil:
		case it.Kind == File && found:
			err = b.planUpdate(it, &stat)
		case it.Kind == File:
			err = b.planNew(it)
		case !found:
			made[it.Path], err = true, b.create(it)
		case it.Kind == Folder:
			err = b.reuseFolder(it, &stat, named)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// usable reports whether what is at an item's path can become that item. Anything else it removes.
func (b *bringing) usable(it *item) (stat unix.Stat_t, found bool, err error) {
	stat, found, err = b.folders.lstat(it.Path)
	if !found {
		return stat, false, err
	}
	// A change to a file or a symlink would show under a name that the point does not give it.
	fits := stat.Mode&unix.S_IFMT == unixKinds[it.Kind] && (it.Kind == Folder || int(stat.Nlink) == 1+b.links[it.Path])
	if fits && it.Kind == Symlink {
		target, _ := os.Readlink(filepath.Join(b.Dir, it.Path)) // an error gives no target
		fits = target == it.Target
	}
	if fits {
		return stat, true, nil
	}
	return stat, false, b.remove(it.Path)
}

func (b *bringing) remove(name string) error { return disk.RemoveAll(filepath.Join(b.Dir, name)) }

// create makes a name, private and empty.
func (b *bringing) create(it *item) error {
	switch it.Kind {
	case Folder:
		return b.makeFolder(it)
	case Symlink:
		return b.folders.at("symlink", it.Path, func(dir int, base string) error { return unix.Symlinkat(it.Target, dir, base) })
	default:
		file, err := b.folders.openFile(it.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
		return file.Close()
	}
}

func (b *bringing) makeFolder(it *item) error {
	err := b.folders.at("mkdir", it.Path, func(dir int, base string) error { return unix.Mkdirat(dir, base, 0o700) })
	if err != nil || it.Xattrs == "" {
		return err
	}
	dir, err := b.folders.reach(it.Path)
	if err != nil {
		return err
	}
	return writeXattrs(dir, it)
}

// writeXattrs must come before setAttributes, whose mode may forbid it.
func writeXattrs(open *os.File, it *item) error {
	return pathError("write", it.Path, xattr.Write(open, it.Xattrs))
}

// reuseFolder opens a folder up, gives it its extended attributes, and removes what the point does not have in it.
func (b *bringing) reuseFolder(it *item, stat *unix.Stat_t, named map[string]bool) error {
	name := it.Path
	if stat.Mode&0o700 != 0o700 {
		if err := b.folders.chmod(name, 0o700); err != nil {
			return err
		}
	}
	dir, err := b.folders.openFile(name, os.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	children, err := dir.Readdirnames(-1)
	err = errors.Join(err, writeXattrs(dir, it), dir.Close())
	for _, child := range children {
		if err == nil && !named[name+"/"+child] {
			err = disk.RemoveAll(filepath.Join(b.Dir, name, child))
		}
	}
	return err
}

// finishFolders sets the attributes of all but files. It goes from the leaves up, because a folder's mode may block access to its contents.
func (b *bringing) finishFolders(items []*item) error {
	for _, it := range slices.Backward(items) {
		if it.Kind == File {
			continue
		}
		stat, _, err := b.folders.lstat(it.Path)
		if err == nil && !b.hasAttributes(it, &stat) {
			err = b.setAttributes(it)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bringing) hasAttributes(it *item, stat *unix.Stat_t) bool {
	owned := b.Owner == nil || it.Owner.Or(*b.Owner) == Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
	sameMode := it.Kind == Symlink || stat.Mode&^unix.S_IFMT == UnixMode(it.Mode)
	return owned && sameMode && it.ModTime.Equal(time.Unix(stat.Mtim.Unix()))
}

// setAttributes does not use os.Chtimes, which follows a symlink, and knows only the years from 1678 to 2262.
func (b *bringing) setAttributes(it *item) error {
	return b.folders.at("set the owner, mode and time of", it.Path, func(dir int, base string) (err error) {
		if b.Owner != nil {
			// The owner comes before the mode, since a chown clears the setgid bit.
			owner := it.Owner.Or(*b.Owner)
			err = unix.Fchownat(dir, base, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
		}
		if err == nil && it.Kind != Symlink {
			err = unix.Fchmodat(dir, base, UnixMode(it.Mode), 0)
		}
		if err != nil {
			return err
		}
		when, err := unix.TimeToTimespec(it.ModTime)
		if err != nil {
			return err
		}
		return unix.UtimesNanoAt(dir, base, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	})
}
