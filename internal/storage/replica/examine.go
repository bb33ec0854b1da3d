package replica

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/xattr"
	"torpor/internal/storage/history"
	"torpor/internal/storage/sqlitewal"
)

// job is a regular file whose content must be read, with its stat from before any of the attempt's reads.
type job struct {
	name string
	why  reason
	stat unix.Stat_t
	seen time.Time
	// links are the file's other names, which take what this job reads. Each has isLink set.
	links  []*job
	isLink bool
	// read is set once the file is up to date. hasWriter and racy are what was found of it then.
	read, hasWriter, racy bool
}

// examine brings one path up to date, but for the content of a file, which it leaves as a job.
// With no reason the path was met in its folder.
func (a *attempt) examine(name string, why reason) error {
	r := a.r
	if parent := path.Dir(name); parent != "." && !r.files[parent].isFolder() {
		return nil // its parent's event covers it
	}
	wasDatabase := r.files[name].isDatabase()
	seen := time.Now()
	stat, err := r.lstat(name)
	var trouble problem
	switch kind := stat.Mode & unix.S_IFMT; {
	case vanished(err):
		r.drop(name)
		err = nil
	case err != nil:
	case kind == unix.S_IFREG:
		a.examineFile(&job{name: name, why: why, stat: stat, seen: seen})
	case kind == unix.S_IFDIR:
		err = a.examineFolder(name, &stat, why)
	case kind == unix.S_IFLNK && path.Dir(name) != ".":
		var target string
		target, err = r.root.Readlink(name)
		if err == nil {
			r.describe(name, attributes{kind: history.Symlink, mode: modeOf(&stat), owner: r.ownerOf(name, &stat), stamp: disk.StampOf(&stat), target: target})
		}
	default:
		r.drop(name)
		// Servers leave sockets in the other saved folders without being asked.
		if strings.HasPrefix(name, history.DataFolder+"/") {
			trouble.reason = "sockets, pipes and devices are not saved"
		}
	}
	if a.jobs[name] == nil {
		err = a.reportTrouble(name, trouble, err)
	}
	if err != nil {
		return err
	}
	if wasDatabase {
		return a.examineSidecars(name)
	}
	// What is written to a WAL is saved as a change of its database. A reader writes
	// only to the index, which is then the one sign that the WAL is in use and can be folded in.
	base, suffix := r.sidecarOf(name)
	main := r.files[base]
	if why != 0 && main.isDatabase() && (suffix == sqlitewal.WALSuffix || suffix == sqlitewal.IndexSuffix && main.walMode) {
		return a.examine(base, logged)
	}
	return nil
}

// examineSidecars examines the WAL and the index of a database that has changed or gone.
// They may be folded into it no longer, and must then be saved as files.
func (a *attempt) examineSidecars(name string) error {
	if a.jobs[name] == nil && a.r.files[name].isDatabase() {
		return nil
	}
	if err := a.examine(name+sqlitewal.WALSuffix, 0); err != nil {
		return err
	}
	return a.examine(name+sqlitewal.IndexSuffix, 0)
}

// reportTrouble reports what keeps a path from being saved. It returns the errors that fail the whole attempt.
func (a *attempt) reportTrouble(name string, trouble problem, err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENAMETOOLONG):
		errno, _ := errors.AsType[syscall.Errno](err)
		trouble, err = problem{reason: "it cannot be read: " + errno.Error(), remedy: "make it readable", hasContent: true}, nil
	case errors.Is(err, xattr.ErrTooLarge), errors.Is(err, xattr.ErrTooMany):
		trouble, err = problem{reason: err.Error(), remedy: "give it fewer", hasContent: true}, nil
	case vanished(err), errors.Is(err, syscall.EINVAL), errors.Is(err, errNotRegular), errors.Is(err, errReplaced):
		a.r.touch(name, renamed)
		err = nil
	}
	a.r.report(name, trouble)
	return err
}

// describe sets a path that has no content.
func (r *Replica) describe(name string, next attributes) {
	f := r.files[name]
	if f != nil && f.attributes == next {
		return
	}
	if f != nil && f.kind != next.kind {
		r.drop(name)
		f = nil
	}
	// A folder's times move with every name that comes and goes, which is no reason to flush it.
	if f == nil || !f.isFolder() || f.mode != next.mode || f.owner != next.owner || f.xattrs != next.xattrs {
		r.noteChanged(name)
	}
	r.edit(name)
	r.set(name, &file{attributes: next})
	r.touchLinked(f)
	r.touchLinked(r.files[name])
}

// touchLinked has the outdated names of a symlink examined again, since a chown raises an event for only one of them.
func (r *Replica) touchLinked(f *file) {
	if !f.isSymlink() {
		return
	}
	for _, name := range r.symlinks[f.stamp.Inode] {
		if r.files[name] == f {
			continue
		}
		stat, err := r.lstat(name)
		if err == nil && r.ownerOf(name, &stat) != r.files[name].owner {
			r.touch(name, altered)
		}
	}
}

func (a *attempt) examineFolder(name string, stat *unix.Stat_t, why reason) error {
	r := a.r
	old := r.files[name]
	known := old.isFolder() && old.stamp.Inode == stat.Ino && !r.hasProblem(name)
	xattrs, err := r.xattrsAt(name)
	if err != nil {
		xattrs = old.savedXattrs()
	}
	r.describe(name, attributes{kind: history.Folder, mode: modeOf(stat), owner: r.ownerOf(name, stat), stamp: disk.StampOf(stat), xattrs: xattrs})
	if known && why != 0 && why&renamed == 0 {
		return err
	}
	return cmp.Or(a.examineChildren(name), err)
}

func (a *attempt) examineChildren(folder string) error {
	names, err := a.r.list(folder)
	if err != nil {
		return err
	}
	present := make(map[string]bool, len(names))
	for _, child := range names {
		present[child] = true
		if err := a.examine(child, 0); err != nil {
			return err
		}
	}
	for child := range a.r.children[folder] {
		if !present[child] {
			if err := a.examine(child, 0); err != nil {
				return err
			}
			// It may exist, and be excluded now.
			delete(a.jobs, child)
			a.r.drop(child)
		}
	}
	return nil
}

// examineFile makes a job of a file that may have changed.
func (a *attempt) examineFile(found *job) {
	r, name := a.r, found.name
	if earlier := a.jobs[name]; earlier != nil {
		earlier.why |= found.why
		return
	}
	f := r.files[name]
	if !a.mayHaveChanged(found, f) {
		return
	}
	if !a.wide && found.why == 0 && r.patterns.trails(name) {
		if f.isRegular() {
			r.touch(name, stamped)
			return
		}
		// It may have moved here with its folder, and must not be missing from a round.
		a.wide = true
	}
	a.jobs[name] = found
}

func (a *attempt) mayHaveChanged(found *job, f *file) bool {
	if !f.isRegular() {
		return true
	}
	a.r.mu.Lock()
	defer a.r.mu.Unlock()
	_, troubled := a.r.problems[found.name]
	switch {
	case troubled, f.racy, f.stamp != disk.StampOf(&found.stat), found.why&(written|stamped|altered|logged|checkpointed) != 0:
		return true
	case f.mode != modeOf(&found.stat), f.owner != a.r.ownerOf(found.name, &found.stat):
		// Coarse times do not show a chmod or a chown that closely follows a restore.
		return true
	case found.why&closed != 0:
		// The writer may have had a mapping, and ends the proof of an append.
		return f.mapped || f.appended != nil || !a.r.opts.Times.ShowMapped
	case f.mapped && a.r.app == nil:
		return true
	case a.work.lost && !a.r.scanning && (f.database || a.r.opened[found.name] != nil):
		// A write that was under way when the file was last read has left its stamp, and its event may be lost.
		return true
	}
	return f.folded() && f.wal != a.r.regularStamp(found.name+sqlitewal.WALSuffix)
}
