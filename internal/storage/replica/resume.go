package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"

	"torpor/internal/core/claim"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/history"
	"torpor/internal/storage/sqlitewal"
)

// Resume goes on with folders that Close left at the given position. It calls no store,
// and changes no file but for its owner, if the host's own user is not the one that it was.
func Resume(opts Options, at claim.Position) (*Replica, error) {
	r, err := open(opts)
	if vanished(err) {
		return nil, fmt.Errorf("%w: it is missing", ErrChanged)
	}
	if err != nil {
		return nil, err
	}
	err = r.loadState(at)
	if err == nil {
		err = r.compareStamps()
	}
	if err != nil {
		r.Abandon()
		return nil, err
	}
	for name, f := range r.files {
		// A name may have the commits of another name's WAL, which its own follower would not know of.
		alone := f.folded() || len(r.names[f.stamp.Inode]) == 1
		if f.walMode && alone && len(r.followed) < maxFollowed {
			r.resumeFollowing(name, f)
		}
	}
	return r, nil
}

// compareStamps refuses folders that lack any of what was saved. What is new in them goes into the next round.
func (r *Replica) compareStamps() error {
	found := make(map[string]disk.Stamp, len(r.files))
	if err := r.walk(".", found); err != nil {
		return err
	}
	if _, present := found[history.DataFolder]; !present {
		return fmt.Errorf("%w: it is missing", ErrChanged)
	}
	for name, f := range r.files {
		now, present := found[name]
		delete(found, name)
		if !present && r.outOfSight(name) {
			r.rescan()
			continue
		}
		same := present && (f.kind != history.File || sameContent(f.stamp, now))
		if same && f.folded() {
			same = sameContent(f.wal, r.regularStamp(name+sqlitewal.WALSuffix))
		}
		// A copy of the folder may keep sizes and times, and yet leave out extended attributes or hard links.
		if same && f.stamp != now {
			same = r.keptXattrs(name, f) && r.keptLink(f, now)
		}
		if !same {
			return fmt.Errorf("%w: %q is missing or was changed", ErrChanged, Shown(name))
		}
		r.refresh(name, f, now)
	}
	for name := range found {
		base, suffix := splitSidecar(name)
		if f := r.files[base]; f == nil || !f.folded() || suffix == sqlitewal.JournalSuffix {
			r.touch(name, renamed)
		}
	}
	return nil
}

// outOfSight reports whether a saved path is excluded now, or lies in a folder that cannot be listed.
func (r *Replica) outOfSight(name string) bool {
	_, err := r.lstat(name)
	return r.patterns.excludes(name) || !vanished(err)
}

// refresh allows for a faithful copy of the folder, and for a new owner or a new pattern.
func (r *Replica) refresh(name string, f *file, now disk.Stamp) {
	if f.isFolder() {
		r.mu.Lock()
		defer r.mu.Unlock()
		f.stamp.Inode = now.Inode
		return
	}
	if f.folded() && f.stamp != now {
		r.mu.Lock()
		f.wal = r.regularStamp(name + sqlitewal.WALSuffix)
		r.mu.Unlock()
	}
	if f.stamp != now || f.database && matchesAny(r.patterns.untouched, name) {
		r.touch(name, written)
	}
}

// walk takes the stamps below a folder that nothing writes to. What it may not read it leaves for a capture to report.
func (r *Replica) walk(folder string, found map[string]disk.Stamp) error {
	names, err := r.list(folder)
	for i := 0; err == nil && i < len(names); i++ {
		var stat unix.Stat_t
		stat, err = r.lstat(names[i])
		if err != nil {
			break
		}
		found[names[i]] = disk.StampOf(&stat)
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			err = r.walk(names[i], found)
		}
	}
	if folder != "." && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENAMETOOLONG)) {
		r.touch(folder, renamed)
		return nil
	}
	return err
}

// resumeFollowing opens a database before any process starts, so that its first commit needs no comparison of the whole.
func (r *Replica) resumeFollowing(name string, f *file) {
	if r.regularStamp(name) != f.stamp {
		return
	}
	source, err := r.openFile(name)
	if err != nil {
		return // the first round that needs the file reports that
	}
	main, err := sqlitewal.ReadMain(source)
	r.follow(name, f, source)
	r.adoptWAL(name, f.follower)
	f.follower.unproven, f.follower.fresh = err != nil, false
	for _, page := range f.stored.walPages {
		f.follower.changes.Add(page, main.PageSize)
	}
}
