package replica

import (
	"hash/crc32"
	"io/fs"
	"os"
	"path"
	"syscall"

	"torpor/internal/machine/inotify"
)

// sampleBytes is how much of a main file is compared to confirm an overwrite.
const sampleBytes = 64 << 10

// sightings is what the watcher has seen of an attached database, under the replica's mu.
type sightings struct {
	// unguarded is set while a checkpoint may write to the main file.
	unguarded bool
	// lost is set from an overflow until the files are found in order.
	lost bool

	walWritten, mainWritten       bool
	moved, walRemoved, shmRemoved bool
	// usedAfterMove is the old WAL in use beside another main file, and newWAL the reverse.
	usedAfterMove, newWAL bool
}

func (r *Replica) noteDatabase(db *database, suffix string, op inotify.Op) {
	seen := &db.seen
	switch {
	case op == inotify.Written && suffix == walSuffix:
		seen.walWritten = true
		seen.usedAfterMove = seen.usedAfterMove || seen.moved && !seen.walRemoved
		mark(&r.dirty.commits, db.path)
	case op == inotify.Closed && suffix != "":
		removed := suffix == walSuffix && seen.walRemoved || suffix == shmSuffix && seen.shmRemoved
		seen.usedAfterMove = seen.usedAfterMove || seen.moved && !removed
		return
	case op == inotify.Closed, suffix != "" && (op == inotify.Written || op == inotify.Altered):
		return
	case op == inotify.Altered, op == inotify.Written && seen.unguarded:
		mark(&r.dirty.paths, db.path)
	default:
		seen.mainWritten = seen.mainWritten || op == inotify.Written && (!seen.moved || leadsTo(db.abs, db.main))
		seen.newWAL = seen.newWAL || op == inotify.Appeared && suffix == walSuffix && !seen.moved
		seen.moved = seen.moved || suffix == ""
		seen.walRemoved = seen.walRemoved || suffix == walSuffix
		seen.shmRemoved = seen.shmRemoved || suffix == shmSuffix
		mark(&r.dirty.paths, db.path)
		signal(r.kick)
	}
	r.count(true)
}

func (r *Replica) seen(db *database) sightings {
	r.mu.Lock()
	defer r.mu.Unlock()
	return db.seen
}

func (r *Replica) amend(db *database, change func(*sightings)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&db.seen)
}

// overwritten reports whether anything but a checkpoint has written to the main
// file. New times alone do not count: start scripts touch databases.
func (r *Replica) overwritten(db *database) bool {
	info, err := db.main.Stat()
	if err != nil {
		return true
	}
	now := stampOf(info)
	changed := !db.written.sameContent(now)
	if changed {
		r.opts.Hub.Drain()
	}
	seen := r.seen(db)
	if !seen.unguarded {
		if seen.mainWritten || now.Size != db.written.Size {
			return true
		}
		if changed && (seen.lost || !leadsTo(db.abs, db.main) && !db.looksUnchanged()) {
			return true
		}
	}
	db.written = now
	return false
}

// intact reports whether the paths still lead to the files that were attached.
func (r *Replica) intact(db *database) bool {
	before := r.seen(db)
	if r.overwritten(db) || !leadsTo(db.abs, db.main) || !leadsTo(db.abs+walSuffix, db.wal) || !leadsTo(db.abs+shmSuffix, db.shm) {
		return false
	}
	for folder := path.Dir(db.path); folder != "."; folder = path.Dir(folder) {
		if info, err := os.Lstat(r.abs(folder)); err != nil || !info.IsDir() {
			return false
		}
	}
	if before.lost {
		r.amend(db, func(seen *sightings) { seen.lost = false })
	}
	return true
}

// condition is what has become of the files of a database that is not intact.
type condition struct {
	sightings
	inPlace, walInPlace, shmInPlace bool
	mainNamed, walNamed             bool
	// overwritten is other content in the same file, and replaced any other content at the path.
	overwritten, replaced bool
	// inUse is true while the app has a connection through the old -shm file.
	inUse bool
}

func (r *Replica) inspect(db *database) condition {
	c := condition{
		inPlace: leadsTo(db.abs, db.main), walInPlace: leadsTo(db.abs+walSuffix, db.wal), shmInPlace: leadsTo(db.abs+shmSuffix, db.shm),
		mainNamed: hasName(db.main), walNamed: hasName(db.wal), overwritten: r.overwritten(db), inUse: lockedElsewhere(db.shm, openByte, 1),
	}
	c.replaced = c.overwritten || r.exists(db.path) && !leadsTo(db.abs, db.main)
	// Draining last leaves no gap for a connection that closes meanwhile.
	r.opts.Hub.Drain()
	c.sightings = r.seen(db)
	return c
}

func (c condition) halfMoved() bool {
	switch {
	case c.inUse && c.inPlace && !c.overwritten:
		return !c.walInPlace
	case c.inUse:
		return c.walInPlace || c.shmInPlace
	}
	return c.mainNamed && c.walNamed && !c.overwritten && c.walInPlace != c.inPlace
}

// misread reports whether the app has, or may have, used a main file with the wrong WAL.
func (c condition) misread() bool {
	switch {
	case c.inPlace && c.newWAL:
		return true
	case c.replaced:
		usingOldIndex := c.inUse && c.shmInPlace
		mayHaveUsedOldWAL := c.lost && c.walInPlace
		return c.usedAfterMove || usingOldIndex || mayHaveUsedOldWAL
	}
	return c.inUse && c.inPlace && !c.walInPlace
}

// needsBackfill reports whether the main file lives on, parted from its WAL.
func (c condition) needsBackfill() bool {
	partedFromWAL := !c.walNamed || c.walInPlace != c.inPlace
	return c.mainNamed && !c.overwritten && !c.inUse && partedFromWAL
}

// looksUnchanged is true after a change of the modification time alone, which
// Linux reports as a write.
func (d *database) looksUnchanged() bool {
	info, err := d.main.Stat()
	return err == nil && info.Size() == d.written.Size && sampleOf(d.main, info.Size()) == d.sample
}

func sampleOf(f *os.File, size int64) uint32 {
	start := make([]byte, min(size, sampleBytes))
	n, _ := f.ReadAt(start, 0) // a short read gives another sum
	return crc32.ChecksumIEEE(start[:n])
}

func leadsTo(path string, open *os.File) bool {
	info, err := os.Lstat(path)
	return err == nil && isOpen(info, open)
}

func isOpen(info fs.FileInfo, open *os.File) bool {
	opened, err := open.Stat()
	return err == nil && os.SameFile(info, opened)
}

func hasName(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink > 0
}
