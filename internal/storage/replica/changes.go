package replica

import (
	"strings"
	"time"

	"torpor/internal/machine/inotify"
	"torpor/internal/machine/wait"
	"torpor/internal/storage/history"
	"torpor/internal/storage/sqlitewal"
)

// reason says why a path must be examined. Several may be combined.
type reason uint8

const (
	// written means that the content must be read, whatever the stamp says.
	written reason = 1 << iota
	// stamped means that the stamp has changed with no event, or could not show a change.
	stamped
	// altered is a new mode, owner, time or extended attribute.
	altered
	// closed means that a writer has come and gone.
	closed
	// renamed means that the name was made, removed or moved.
	renamed
	// logged is a write to a database's WAL, and checkpointed one to the main file of a database that is followed.
	logged
	checkpointed
)

// dirt is what has changed since it was last taken.
type dirt struct {
	// paths must be examined again. A folder whose name is new is examined with all below it.
	paths map[string]reason
	// scan asks for a look at every path, and lost says that this is because events are missing.
	scan, lost bool
}

func (d *dirt) mark(path string, why reason) {
	if d.paths == nil {
		d.paths = map[string]reason{}
	}
	d.paths[path] |= why
}

func (d *dirt) add(other dirt) {
	for path, why := range other.paths {
		d.mark(path, why)
	}
	d.scan, d.lost = d.scan || other.scan, d.lost || other.lost
}

func (d dirt) empty() bool { return !d.scan && len(d.paths) == 0 }

// note is the watcher's sink.
func (r *Replica) note(ev inotify.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	removed := ev.Op == inotify.Deleted || ev.Op == inotify.MovedOut
	switch {
	case ev.Op == inotify.Lost, ev.Op == inotify.Unwatched:
		r.scanning = r.scanning || ev.Op == inotify.Unwatched
		r.dirty.scan, r.dirty.lost = true, true
		r.count(true)
	case removed && (ev.Path == "." || ev.Path == history.DataFolder):
		r.fail(ErrFolderUnusable)
	case r.patterns.excludes(ev.Path):
	default:
		if !r.noteDatabase(ev) {
			r.noteFile(ev)
		}
	}
}

func (r *Replica) noteFile(ev inotify.Event) {
	switch ev.Op {
	case inotify.Opened, inotify.ReaderClosed:
		r.noteOpening(ev)
	case inotify.WriterClosed:
		r.noteOpening(ev)
		r.mark(ev.Path, closed)
	case inotify.Written:
		r.mark(ev.Path, written)
	case inotify.Altered:
		r.mark(ev.Path, altered)
	case inotify.MovedIn, inotify.MovedOut:
		// Both ends of a move must be in one round, so an answer waits even if one end is trailing.
		r.dirty.mark(ev.Path, renamed)
		r.count(true)
	default:
		r.mark(ev.Path, renamed)
	}
}

// noteDatabase takes the events of a known database and of the files beside it.
// Readers open those for writing too, and SQLite maps only the index, so opening and closing change nothing.
func (r *Replica) noteDatabase(ev inotify.Event) (taken bool) {
	base, suffix := r.sidecarOf(ev.Path)
	if !r.files[base].isDatabase() && r.traces[base] == nil {
		return false
	}
	t := r.traces[base]
	if t != nil {
		t.note(ev.Op, suffix, func() *walFile { return r.openWAL(base) })
		if len(t.lives) > maxLives/2 {
			wait.Signal(r.kick)
		}
	}
	switch {
	case ev.Op == inotify.Opened, ev.Op == inotify.WriterClosed, ev.Op == inotify.ReaderClosed:
	case suffix == sqlitewal.IndexSuffix && r.files[base] != nil && r.files[base].folded() && ev.Op != inotify.MovedOut:
	case ev.Op == inotify.Deleted && suffix != "" && t != nil && r.forgetUnused(base, suffix, t):
	case ev.Op == inotify.Written && suffix == sqlitewal.WALSuffix:
		r.mark(ev.Path, logged)
	case ev.Op == inotify.Written && suffix == "" && t != nil:
		r.mark(ev.Path, checkpointed)
	default:
		r.noteFile(ev)
	}
	return true
}

// forgetUnused cancels the changes of a WAL or an index that came and went with no
// transaction, as at each request of an app that connects anew and only reads.
func (r *Replica) forgetUnused(base, suffix string, t *trace) bool {
	name := base + suffix
	if r.capturing || r.files[name] != nil || r.dirty.paths[name]&renamed == 0 {
		return false
	}
	if suffix != sqlitewal.IndexSuffix && (suffix != sqlitewal.WALSuffix || !t.dropUnusedLife()) {
		return false
	}
	if suffix == sqlitewal.IndexSuffix || len(t.lives) == 0 {
		delete(r.dirty.paths, name)
	}
	return true
}

// sidecarOf splits the name of a file that SQLite would keep beside a database. A known database is no such file.
func (r *Replica) sidecarOf(name string) (base, suffix string) {
	if r.files[name].isDatabase() {
		return name, ""
	}
	return splitSidecar(name)
}

func splitSidecar(name string) (base, suffix string) {
	for _, suffix := range [...]string{sqlitewal.WALSuffix, sqlitewal.IndexSuffix, sqlitewal.JournalSuffix} {
		if base, ok := strings.CutSuffix(name, suffix); ok && !strings.HasSuffix(base, "/") {
			return base, suffix
		}
	}
	return name, ""
}

// mark notes a change of a path, under mu.
func (r *Replica) mark(name string, why reason) {
	gated := !r.patterns.trails(name) || r.files[name].isFolder()
	if gated {
		r.dirty.mark(name, why)
	} else {
		r.trailing.mark(name, why)
	}
	r.count(gated)
}

// count notes a change, under mu. Answers wait for those that are gated.
func (r *Replica) count(gated bool) {
	if gated {
		r.changes.Add(1)
	}
	if r.unsavedSince.IsZero() {
		r.unsavedSince = time.Now()
		wait.Signal(r.changed)
	}
}

// touch has a path examined again.
func (r *Replica) touch(name string, why reason) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mark(name, why)
}

func (r *Replica) rescan() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dirty.scan = true
}
