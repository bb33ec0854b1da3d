package replica

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/openfiles"
	"torpor/internal/storage/history"
	"torpor/internal/storage/sqlitewal"
)

var errReplaced = errors.New("another file has taken its place")

// readJobs reads the content of the files that may have changed. A database comes before the files beside it.
func (a *attempt) readJobs() error {
	a.joinLinks()
	wanted := map[uint64]bool{}
	for name, job := range a.jobs {
		if a.mayHaveSilentWriter(name) {
			wanted[job.stat.Ino] = true
		}
	}
	// Stat, then scan, then read: a mapping that the scan does not see makes its first write after the stat, which moves the stamp.
	if len(wanted) > 0 {
		a.open = openfiles.Scan(a.r.app.PIDs, wanted)
	}
	for inode := range wanted {
		// Only in a frozen process is no write through a mapping half done.
		if a.open.Use(inode).Mapped && !a.frozen {
			return errMustFreeze
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.jobs)) {
		job := a.jobs[name]
		if job.isLink {
			continue
		}
		scanned := wanted[job.stat.Ino]
		if err := a.reportTrouble(name, problem{}, a.readJob(job, scanned)); err != nil {
			return err
		}
		if err := a.readLinks(job, scanned); err != nil {
			return err
		}
	}
	return nil
}

// mayHaveSilentWriter reports whether a file may be written with no event: through a mapping, or a descriptor whose name is gone.
// That is false for SQLite's files. It writes through no mapping but that of its index, which is not saved.
func (a *attempt) mayHaveSilentWriter(name string) bool {
	base, _ := a.r.sidecarOf(name)
	return a.r.app != nil && !a.r.files[base].isDatabase()
}

// readJob reads one file. scanned says whether the attempt's scan of the processes has looked for it.
func (a *attempt) readJob(job *job, scanned bool) error {
	r, name := a.r, job.name
	base, suffix := r.sidecarOf(name)
	if suffix != "" && suffix != sqlitewal.JournalSuffix && r.files[base] != nil {
		if a.postponed[base] {
			r.touch(name, job.why|stamped)
			return nil
		}
		if r.files[base].folded() {
			r.drop(name)
			return nil
		}
	}
	source, followed, err := a.openJob(job)
	if errors.Is(err, fs.ErrPermission) && a.keepUnreadable(job) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() {
		if !followed {
			_ = source.Close() // it was only read
		}
	}()
	next := attributes{kind: history.File, mode: modeOf(&job.stat), owner: r.ownerOf(name, &job.stat), stamp: disk.StampOf(&job.stat), device: job.stat.Dev}
	next.xattrs, err = r.readXattrs(name, source)
	if err != nil {
		return err
	}
	var main sqlitewal.Main
	if !matchesAny(r.patterns.untouched, name) {
		main, err = sqlitewal.ReadMain(source)
	}
	next.database, next.walMode = main.Database, main.WALMode

	f := r.fileFor(name, job.stat.Ino)
	r.loadBlocks(f)
	wasFolded := f.folded()
	switch {
	case err != nil:
	case main.WALMode:
		if !followed {
			r.follow(name, f, source)
			followed = true
		}
		err = a.readDatabase(job, f, &next)
	default:
		err = a.readPlain(job, f, source, scanned && !main.Database)
		r.unfollow(name)
	}
	if err != nil {
		// Unwrapped, a missing spool could look like a file that has vanished.
		return fmt.Errorf("copy %s: %s", Shown(name), err.Error())
	}
	if !a.postponed[name] {
		a.finishJob(job, f, next, scanned, wasFolded)
	}
	return nil
}

// openJob reports whether the descriptor is a follower's, which stays open.
func (a *attempt) openJob(job *job) (source *os.File, followed bool, err error) {
	if f := a.r.followed[job.name]; f != nil && f.stamp.Inode == job.stat.Ino {
		return f.follower.main, true, nil
	}
	source, err = a.r.openFile(job.name)
	if err != nil {
		return nil, false, err
	}
	found, err := stampOfOpen(source)
	if err == nil && found.Inode != job.stat.Ino {
		err = errReplaced
	}
	if err != nil {
		return nil, false, errors.Join(err, source.Close())
	}
	// A file that is new here may have had a silent writer, which closed it between the stat and the scan.
	if f := a.r.files[job.name]; found != disk.StampOf(&job.stat) && (f == nil || f.stamp.Inode != found.Inode) {
		a.r.touch(job.name, stamped)
	}
	return source, false, nil
}

// keepUnreadable takes the new mode of a saved file whose content has not changed.
func (a *attempt) keepUnreadable(job *job) bool {
	f, now := a.r.files[job.name], disk.StampOf(&job.stat)
	unchanged := f.isRegular() && f.stamp.Inode == now.Inode && sameContent(f.stamp, now) && job.why&^altered == 0
	if !unchanged || a.r.hasProblem(job.name) {
		return false
	}
	// Extended attributes cannot be read either, so only their absence is known to be unchanged.
	if found, err := a.r.xattrsAt(job.name); err != nil || found != f.xattrs {
		return false
	}
	next := f.attributes
	next.mode, next.owner, next.stamp = modeOf(&job.stat), a.r.ownerOf(job.name, &job.stat), now
	a.r.edit(job.name)
	a.install(job.name, f, next, false, false)
	return true
}

// readPlain compares a file that is saved as it is.
func (a *attempt) readPlain(job *job, f *file, source *os.File, scanned bool) (err error) {
	size := job.stat.Size
	var use openfiles.Use
	if scanned {
		use = a.open.Use(job.stat.Ino)
	}
	f.mapped = use.Mapped
	if use.Mapped {
		if err := writeBack(source); err != nil {
			return err
		}
	}
	before, now := f.appended, appendEvidence(size, use, a.open)
	f.appended = nil
	var ranges []span
	proven := false
	if before != nil && !a.work.lost && !a.hasUnsavedName(job) {
		ranges, proven = before.ranges(now, job.why, f.size, size)
	}
	existed := f.size > 0
	c := a.r.compareWith(f, source, size)
	c.stable = a.r.stable(job.name, disk.StampOf(&job.stat))
	if proven {
		err = c.spans(ranges)
		// If either end of what was taken for unchanged differs, so may all between them.
		proven = c.changed == 0 || c.firstChanged > ranges[1].start
	}
	if err == nil && !proven {
		if before != nil && a.r.app != nil {
			a.r.opts.Observer.FellBack(FallbackAppend)
		}
		err = c.whole(source)
	}
	a.account(job, c, !proven && existed && now == nil, adviceFor(f.database, size > c.grownFrom))
	if err != nil {
		return err
	}
	f.appended = now
	if now == nil {
		return nil
	}
	// Later appends leave what was read a state that the file had. A truncation does not.
	after, err := stampOfOpen(source)
	if after.Size >= size && !c.cutShort {
		a.harmless[job.name] = written | stamped
	}
	return err
}

// stable returns a file's own content if nothing can change it before the upload, and otherwise nil.
func (r *Replica) stable(name string, s disk.Stamp) io.ReaderAt {
	if r.start == nil {
		return nil
	}
	return &inPlace{r: r, name: name, stamp: s}
}

func (a *attempt) finishJob(job *job, f *file, next attributes, scanned, wasFolded bool) {
	r, name := a.r, job.name
	hasWriter := scanned && !next.database && a.open.Use(job.stat.Ino) != openfiles.Use{}
	racy := r.app != nil && (r.opts.Times.racy(next.stamp, job.seen, hasWriter && next.stamp.Size > 0) || next.folded() && r.opts.Times.racy(next.wal, job.seen, false))
	a.install(name, f, next, hasWriter, racy)
	job.read, job.hasWriter, job.racy = true, hasWriter, racy
	if r.start != nil && r.start.Parent != nil {
		f.share(name, r.start.Parent)
	}
	for _, suffix := range [...]string{sqlitewal.WALSuffix, sqlitewal.IndexSuffix} {
		if next.folded() {
			r.drop(name + suffix)
		} else if wasFolded && a.jobs[name+suffix] == nil && r.regularStamp(name+suffix) != (disk.Stamp{}) {
			r.touch(name+suffix, renamed)
		}
	}
	if !scanned && a.mayHaveSilentWriter(name) {
		// It was taken for a database's until now.
		r.touch(name, stamped)
	}
}

// install takes a file's new attributes, after its content.
func (a *attempt) install(name string, f *file, next attributes, hasWriter, racy bool) {
	r := a.r
	differs := f.stamp != next.stamp || f.wal != next.wal || f.xattrs != next.xattrs || len(f.patch.writes) > 0
	if differs {
		r.noteChanged(name)
	}
	r.xattrBytes += len(next.xattrs) - len(f.xattrs)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bytes.Add(-f.bytes())
	f.attributes, f.racy = next, racy
	r.bytes.Add(f.bytes())
	// From here on the gate cannot tell this change from the stamp, so it must wait for the round.
	if differs && !r.patterns.trails(name) {
		r.changes.Add(1)
	}
	base, _ := r.sidecarOf(name)
	switch o := r.opened[name]; {
	case r.files[base].isDatabase():
		delete(r.opened, name)
	case hasWriter:
		o = r.opening(name)
		o.noticed, o.confirmed = next.stamp, !a.open.Partial
	case o != nil:
		o.noticed, o.confirmed = next.stamp, false
	}
}
