package replica

import (
	"io/fs"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/xattr"
	"torpor/internal/storage/blocks"
	"torpor/internal/storage/history"
)

// sameContent is true for a faithful copy too, as when a node's folder is moved.
func sameContent(a, b disk.Stamp) bool { return a.Size == b.Size && a.Modified == b.Modified }

func modeOf(stat *unix.Stat_t) fs.FileMode { return history.FileMode(stat.Mode) }

// attributes is what is known of a path besides its content. The watcher and the gate read it under mu.
type attributes struct {
	kind   history.Kind
	mode   fs.FileMode
	owner  hostdir.SavedOwner
	stamp  disk.Stamp
	target string
	xattrs xattr.Set
	// device is zero until the file is read in this wake.
	device uint64
	// database is set for a SQLite file that is read as one, and walMode if it is in WAL mode.
	database, walMode bool
	// wal is the stamp of the database's WAL if that is folded in, and zero otherwise.
	wal disk.Stamp
	// hasCommits is set if a WAL that is folded in has any.
	hasCommits bool
}

func (a attributes) folded() bool { return a.wal != disk.Stamp{} }

// file is a path as it was when it was last read.
type file struct {
	attributes
	// link is the name to which the last round made this one a hard link, or "".
	link string
	// size is that of the content. It differs from the stamp's if a WAL is folded in.
	size int64
	// blocks is nil until it is needed. Until then its hashes lie at stored.
	blocks *blocks.Table
	stored storedBlocks
	// racy is set, under mu, if another write could leave the stamp as it is.
	racy bool
	// mapped is set if the file had a writable mapping when it was last read.
	mapped bool
	// follower and appended are the states of the two shortcuts.
	follower *follower
	appended *appended
	// patch is how the content differs from the last round. Nil means that it does not.
	patch *patch
}

func (f *file) bytes() int64 {
	if f == nil || f.link != "" {
		return 0
	}
	return f.stamp.Size + f.wal.Size
}

func (f *file) isFolder() bool { return f != nil && f.kind == history.Folder }

func (f *file) isRegular() bool { return f != nil && f.kind == history.File }

func (f *file) isSymlink() bool { return f != nil && f.kind == history.Symlink }

func (f *file) isDatabase() bool { return f != nil && f.database }

func (f *file) entry(path string) history.Entry {
	return history.Entry{
		Path: path, Kind: f.kind, Mode: f.mode, Owner: f.owner, ModTime: time.Unix(f.stamp.Modified.Unix()), Size: f.size, Target: f.target,
		Database: f.database, Folded: f.hasCommits, Xattrs: f.xattrs, Link: f.link,
	}
}

// family lists the paths directly in each folder.
type family map[string]map[string]bool

// set makes f the file at a path or, given nil, drops the path.
func (r *Replica) set(name string, f *file) {
	old := r.files[name]
	if old.isRegular() {
		r.names.remove(old.stamp.Inode, name)
	}
	if old.isSymlink() {
		r.symlinks.remove(old.stamp.Inode, name)
	}
	if f.isSymlink() {
		r.symlinks[f.stamp.Inode] = append(r.symlinks[f.stamp.Inode], name)
	}
	if f.isRegular() {
		r.names[f.stamp.Inode] = append(r.names[f.stamp.Inode], name)
	}
	r.bytes.Add(f.bytes() - old.bytes())
	r.xattrBytes += len(f.savedXattrs()) - len(old.savedXattrs())
	parent := path.Dir(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	if f == nil {
		delete(r.files, name)
		// A process may have just opened a new file at the path, so the opening stays.
		if o := r.opened[name]; o != nil {
			o.noticed, o.confirmed = disk.Stamp{}, false
		}
		delete(r.slow, name)
		delete(r.children, name)
		delete(r.children[parent], name)
		return
	}
	r.files[name] = f
	if r.children[parent] == nil {
		r.children[parent] = map[string]bool{}
	}
	r.children[parent][name] = true
}

// inodeNames has paths by inode. An inode with hard links has several.
type inodeNames map[uint64][]string

func (n inodeNames) remove(inode uint64, name string) {
	n[inode] = slices.DeleteFunc(n[inode], func(other string) bool { return other == name })
	if len(n[inode]) == 0 {
		delete(n, inode)
	}
}
