package replica

import (
	"io"
	"os"
	"slices"
	"time"

	"torpor/internal/storage/sqlitewal"
)

const (
	// maxFollowed bounds the databases of one host whose files are kept open.
	maxFollowed = 128
	// strangerWait is how long a round waits for a connection that has opened a large
	// database, and not yet its WAL, to show that it is one. The alternative is to read the database.
	strangerWait = 25 * time.Millisecond
)

// follower is the shortcut for a database in WAL mode. The main file changes only
// by checkpoints, and those copy only pages that were in the WAL. So it is enough to
// compare the pages of the frames since the last round, if none of them went unseen.
type follower struct {
	main *os.File
	// wal and log are nil while there is no WAL.
	wal *walFile
	log *sqlitewal.Log
	// ended is the generation that the last WAL had at its end.
	ended [8]byte
	// changes has the pages to compare next, and unproven is set if those may not be all.
	changes  sqlitewal.Changes
	unproven bool
	// fresh is set until the first comparison, which is whole by its nature.
	fresh bool
}

// follow starts to follow the database at a path, and keeps main.
func (r *Replica) follow(name string, f *file, main *os.File) {
	for other := range r.followed {
		if len(r.followed) >= maxFollowed {
			r.unfollow(other)
		}
	}
	f.follower, r.followed[name] = &follower{main: main, unproven: true, fresh: true}, f
	// The opening of main must not be taken for a stranger's.
	r.watcher.Drain()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.traces[name] = &trace{}
}

func (r *Replica) unfollow(name string) {
	f := r.followed[name]
	if f == nil {
		return
	}
	r.mu.Lock()
	r.traces[name].close()
	delete(r.traces, name)
	r.mu.Unlock()
	f.follower.endWAL()
	_ = f.follower.main.Close() // it was only read
	f.follower = nil
	delete(r.followed, name)
}

// openWAL returns nil if the database has no WAL that can be read.
func (r *Replica) openWAL(name string) *walFile {
	source, err := r.openFile(name + sqlitewal.WALSuffix)
	if err != nil {
		return nil
	}
	found, err := stampOfOpen(source)
	if err != nil {
		_ = source.Close()
		return nil
	}
	return &walFile{File: source, inode: found.inode}
}

func (d *follower) beginWAL(wal *walFile) {
	d.endWAL()
	if wal != nil {
		d.wal, d.log = wal, sqlitewal.Open(wal)
	}
}

func (d *follower) endWAL() {
	if d.wal != nil {
		d.log.Withdraw(&d.changes)
		d.wal.close()
		d.wal, d.log, d.ended = nil, nil, d.log.Generation()
	}
}

// adoptWAL follows whatever WAL is at the path now, apart from any events.
func (r *Replica) adoptWAL(name string, d *follower) {
	r.mu.Lock()
	defer r.mu.Unlock()
	d.beginWAL(r.openWAL(name))
	if t := r.traces[name]; d.wal != nil && len(t.lives) == 0 {
		t.lives = []life{{}}
	}
}

// catchUp reads the frames of every WAL that the database has had since it was last read.
func (r *Replica) catchUp(name string, d *follower) (err error) {
	r.mu.Lock()
	t := r.traces[name]
	lives := t.take()
	d.unproven, t.foreign = d.unproven || t.foreign, false
	r.mu.Unlock()
	for _, l := range lives {
		if l.created {
			d.beginWAL(l.file)
		}
		progress := sqlitewal.Restarted
		if d.log != nil && err == nil {
			progress, err = d.log.Follow(&d.changes)
		}
		if !l.ended {
			// What happened while the WAL was read counts now, and again next time.
			r.watcher.Drain()
			r.mu.Lock()
			if len(t.lives) > 0 && !t.lives[0].created {
				l = l.then(t.lives[0])
			}
			r.mu.Unlock()
		}
		d.unproven = d.unproven || err != nil || !d.sawAll(l, progress)
		if l.ended {
			d.endWAL()
		}
	}
	return err
}

// sawAll reports whether every frame that a checkpoint copied during a life has been read.
func (d *follower) sawAll(l life, progress sqlitewal.Progress) bool {
	switch {
	case l.created && d.log.HasCommits() && d.log.Generation() == d.ended:
		// The watcher came too late for the last WAL, and opened this one in its place.
		return false
	case !l.checkpointed:
		// A frame is overwritten only after a checkpoint has copied it.
		return true
	case progress == sqlitewal.RestartedOnce:
		return true
	case !d.log.HasCommits():
		return false
	}
	return progress == sqlitewal.Continued || !l.resumed
}

// doubtsMain reports whether a process that is no connection may be writing to the main file.
func (r *Replica) doubtsMain(name string, limit time.Duration) bool {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		r.watcher.Drain()
		r.mu.Lock()
		t := r.traces[name]
		doubted, foreign := t.doubted, t.foreign
		r.mu.Unlock()
		if foreign || !doubted {
			return foreign
		}
		if time.Since(began) >= limit {
			r.mu.Lock()
			t.doubted = false
			r.mu.Unlock()
			return true
		}
	}
}

// readDatabase brings a followed database up to date. If SQLite has it open, the
// commits in its WAL are folded in: they are saved as pages of the database, so a checkpoint costs nothing.
// Otherwise the two may be files that the app merely keeps, and each is saved as it is.
func (a *attempt) readDatabase(job *job, f *file, next *attributes) error {
	r, d, name := a.r, f.follower, job.name
	d.unproven = d.unproven || job.why&(written|renamed) != 0 || a.work.lost
	if err := r.catchUp(name, d); err != nil {
		return err
	}
	wal, current, err := a.findWAL(name, d)
	if err != nil || !current {
		return err
	}
	if wal != (stamp{}) && (wal.inode == f.wal.inode || sqlitewal.InUse(d.main) || r.start != nil && slices.Contains(r.start.Folded, name)) {
		next.wal, next.hasCommits = wal, d.log.HasCommits()
	}
	if d.log != nil && next.folded() != f.folded() {
		d.log.Withdraw(&d.changes)
	}
	// The stamp is taken after the frames, so that the main file has all that the checkpoints so far have left out of the WAL.
	next.stamp, err = stampOfOpen(d.main)
	if err != nil {
		return err
	}
	limit := time.Duration(0)
	if f.size >= slowSize && !a.frozen && r.app != nil {
		limit = strangerWait
	}
	cutShort := next.stamp.size < min(f.stamp.size, f.size) && (d.changes.Least == 0 || next.stamp.size < d.changes.Least)
	d.unproven = d.unproven || cutShort || r.doubtsMain(name, limit)

	var content, stable io.ReaderAt = d.main, r.stable(name, next.stamp)
	size := next.stamp.size
	if next.hasCommits {
		content, size = d.log.Over(content, d.wal), d.log.Size()
		if stable != nil {
			stable = d.log.Over(stable, r.stable(name+sqlitewal.WALSuffix, wal))
		}
	}
	if err := a.compareDatabase(job, f, content, stable, size, next.hasCommits); err != nil {
		return err
	}
	if d.log != nil && d.log.Stale() && next.hasCommits {
		r.touch(name, checkpointed)
	} else if next.folded() {
		// Later commits leave what was read a state that the database had.
		a.harmless[name+sqlitewal.WALSuffix] = logged
	}
	d.changes, d.unproven, d.fresh = sqlitewal.Changes{}, false, false
	return nil
}

// findWAL returns the stamp of the WAL at the path, if any. It reports false if
// that is not the one which the events so far have told of, so that the next attempt must go on.
func (a *attempt) findWAL(name string, d *follower) (wal stamp, current bool, err error) {
	wal = a.r.regularStamp(name + sqlitewal.WALSuffix)
	if d.wal == nil && wal == (stamp{}) || d.wal != nil && d.wal.inode == wal.inode {
		return wal, true, nil
	}
	if !a.frozen && a.r.app != nil && !d.unproven {
		a.r.touch(name, checkpointed)
		a.postponed[name] = true
		return stamp{}, false, nil
	}
	d.unproven = true
	a.r.adoptWAL(name, d)
	if d.wal == nil {
		return stamp{}, true, nil
	}
	wal, err = stampOfOpen(d.wal.File)
	if err == nil {
		_, err = d.log.Follow(&d.changes)
	}
	return wal, true, err
}

func (a *attempt) compareDatabase(job *job, f *file, content, stable io.ReaderAt, size int64, merged bool) (err error) {
	d := f.follower
	// The first page has the page size and the journal mode. What lies past the least size may have been cut off and made anew.
	least := min(f.size, size)
	if d.changes.Least > 0 {
		least = min(least, d.changes.Least)
	}
	ranges := []span{{0, 1}, {max(least-1, 0), size}}
	for offset, length := range d.changes.Pages {
		ranges = append(ranges, span{offset, offset + length})
	}
	whole := d.unproven
	if whole && !d.fresh && !a.work.lost && a.r.app != nil {
		a.r.opts.Observer.FellBack(FallbackWAL)
	}
	// A comparison that fails halfway has already changed the size.
	d.unproven = true
	c := a.r.compareWith(f, content, size)
	c.stable = stable
	switch {
	case !whole:
		err = c.spans(ranges)
	case merged:
		err = c.span(span{0, size})
	default:
		err = c.whole(d.main)
	}
	a.account(job, c, whole && !d.fresh, adviceWAL)
	return err
}
