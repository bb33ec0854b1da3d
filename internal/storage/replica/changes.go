package replica

import (
	"time"

	"torpor/internal/machine/inotify"
)

// class is what a saved plain file was found to be. A write to a file with no
// class holds answers back, because it may be a commit.
type class int

const (
	ordinary class = iota + 1
	sqlite
)

// dirt is what has changed since it was last taken.
type dirt struct {
	// paths must be read again, folders with all below them.
	paths map[string]bool
	// open are ordinary files that were written but not yet closed.
	open map[string]bool
	// commits are attached databases whose WAL was written.
	commits map[string]bool
	// scan asks for a comparison of the whole folder.
	scan bool
}

func mark(set *map[string]bool, path string) {
	if *set == nil {
		*set = map[string]bool{}
	}
	(*set)[path] = true
}

func (d *dirt) add(other dirt) {
	for path := range other.paths {
		mark(&d.paths, path)
	}
	for path := range other.open {
		mark(&d.open, path)
	}
	for path := range other.commits {
		mark(&d.commits, path)
	}
	d.scan = d.scan || other.scan
}

func (d dirt) hasFiles() bool { return d.scan || len(d.paths) > 0 }

func (d dirt) empty() bool { return !d.hasFiles() && len(d.open) == 0 && len(d.commits) == 0 }

// note is the watcher's sink.
func (r *Replica) note(ev inotify.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	base, suffix := splitSidecar(ev.Path)
	if r.databases[ev.Path] != nil {
		base, suffix = ev.Path, "" // a database may itself be named like a WAL
	}
	db := r.databases[base]
	switch {
	case ev.Path == "." && ev.Op == inotify.Gone:
		r.fail(ErrFolderUnusable)
	case ev.Op == inotify.Lost:
		for _, db := range r.databases {
			db.seen.lost, db.seen.walWritten = true, true
		}
		r.dirty.scan = true
		r.count(true)
	case db != nil && suffix != journalSuffix:
		r.noteDatabase(db, suffix, ev.Op)
	case ev.Path != "." && !r.excluded(ev.Path):
		r.noteUse(base, suffix, ev.Op)
		r.noteFile(ev, r.classes[base], suffix)
	}
}

func (r *Replica) noteFile(ev inotify.Event, kind class, suffix string) {
	switch {
	case kind == sqlite && (ev.Op == inotify.Closed || suffix == shmSuffix):
		// Readers open a database for writing too, and its writes have events of their own.
	case kind == ordinary && suffix == "" && ev.Op == inotify.Written:
		mark(&r.dirty.open, ev.Path)
		r.count(false)
	default:
		if ev.Op != inotify.Written {
			delete(r.classes, ev.Path)
		}
		mark(&r.dirty.paths, ev.Path)
		r.count(true)
	}
}

// count notes a change, under mu. Answers wait for those that are gated.
func (r *Replica) count(gated bool) {
	if gated {
		r.changes.Add(1)
	}
	if r.unsavedSince.IsZero() {
		r.unsavedSince = time.Now()
		signal(r.changed)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (r *Replica) touch(paths ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, path := range paths {
		mark(&r.dirty.paths, path)
	}
	r.count(true)
}

func (r *Replica) rescan() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dirty.scan = true
}
