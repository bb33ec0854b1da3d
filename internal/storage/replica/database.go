package replica

import (
	"io"
	"slices"
	"time"

	"torpor/internal/machine/disk"
	"torpor/internal/storage/sqlitewal"
)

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
	knownOwn := wal.Inode == f.wal.Inode || r.start != nil && slices.Contains(r.start.Folded, name)
	if wal != (disk.Stamp{}) && (knownOwn || sqlitewal.InUse(d.main)) {
		next.wal, next.hasCommits = wal, d.log.HasCommits()
	}
	// Unless the WAL's pages are saved as the database's both times, a checkpoint of old frames changes what is saved.
	if d.log != nil && (!next.folded() || !f.folded()) {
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
	cutShort := next.stamp.Size < min(f.stamp.Size, f.size) && (d.changes.Least == 0 || next.stamp.Size < d.changes.Least)
	// A write through a name that is not watched shows only in the stamp.
	unexplained := !sameContent(next.stamp, f.stamp) && (job.why&(logged|checkpointed) == 0 || a.hasUnsavedName(job))
	d.unproven = d.unproven || cutShort || unexplained || r.doubtsMain(name, limit)

	var content, stable io.ReaderAt = d.main, r.stable(name, next.stamp)
	size := next.stamp.Size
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
func (a *attempt) findWAL(name string, d *follower) (wal disk.Stamp, current bool, err error) {
	wal = a.r.regularStamp(name + sqlitewal.WALSuffix)
	if d.wal == nil && wal == (disk.Stamp{}) || d.wal != nil && d.wal.inode == wal.Inode {
		return wal, true, nil
	}
	if !a.frozen && a.r.app != nil && !d.unproven {
		a.r.touch(name, checkpointed)
		a.postponed[name] = true
		return disk.Stamp{}, false, nil
	}
	d.unproven = true
	a.r.adoptWAL(name, d)
	if d.wal == nil {
		return disk.Stamp{}, true, nil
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
