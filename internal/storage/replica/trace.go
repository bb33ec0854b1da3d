package replica

import (
	"os"

	"torpor/internal/machine/inotify"
	"torpor/internal/storage/sqlitewal"
)

// maxLives bounds the WALs that are kept open for one database between two rounds.
const maxLives = 64

// walFile is an open WAL. The descriptor keeps it readable after the app's last close has removed it.
type walFile struct {
	*os.File
	inode uint64
}

func (w *walFile) close() {
	if w != nil {
		_ = w.Close() // it was only read
	}
}

// life is what the watcher has seen of one WAL file since the database was last read.
type life struct {
	// created is set if the file is new. file is then the one that was found at its path, or nil.
	created bool
	file    *walFile
	// logged is set by a write to the WAL, and checkpointed by one to the main file.
	logged, checkpointed bool
	// resumed is set by a write to the WAL after one to the main file. Only then can frames have been overwritten.
	resumed bool
	ended   bool
}

// then returns l followed by later events of the same file.
func (l life) then(later life) life {
	l.resumed = l.resumed || later.resumed || l.checkpointed && later.logged
	l.logged, l.checkpointed = l.logged || later.logged, l.checkpointed || later.checkpointed
	return l
}

// trace is the order of events on a followed database's files, under mu.
// From it the follower proves that only checkpoints of frames that it has seen wrote to the main file.
type trace struct {
	// lives is oldest first. The last has not ended if a WAL exists.
	lives []life
	// foreign is set if something other than a checkpoint may have changed the main file.
	foreign bool
	// A connection opens the main file and then the WAL, and closes them in reverse.
	// strangers counts the openings of the main file that no opening of the WAL has followed,
	// and leaving the closes of the WAL that no close of the main file has.
	strangers, leaving int
	// doubted is set if the main file was written while a stranger had it open.
	doubted bool
}

func (t *trace) current() *life {
	if n := len(t.lives) - 1; n >= 0 && !t.lives[n].ended {
		return &t.lives[n]
	}
	return nil
}

func (t *trace) note(op inotify.Op, suffix string, openWAL func() *walFile) {
	switch suffix {
	case "":
		t.noteMain(op)
	case sqlitewal.WALSuffix:
		t.noteWAL(op, openWAL)
	case sqlitewal.JournalSuffix:
		t.foreign = t.foreign || op == inotify.Written
	}
}

func (t *trace) noteMain(op inotify.Op) {
	switch current := t.current(); {
	case op == inotify.Opened:
		t.strangers++
	case op == inotify.WriterClosed && t.leaving > 0:
		t.leaving--
	case op == inotify.WriterClosed, op == inotify.ReaderClosed:
		t.foreign = t.foreign || t.doubted && op == inotify.WriterClosed
		t.pair()
	case op == inotify.Altered:
	case op == inotify.Written && current != nil:
		current.checkpointed = true
		if t.strangers > 0 {
			// SQLite puts off closing the main file while other connections use it.
			// Such an old close of the WAL must not explain the stranger's close.
			t.doubted, t.leaving = true, 0
		}
	default:
		t.foreign = true
	}
}

// pair accounts for one stranger.
func (t *trace) pair() {
	t.strangers = max(t.strangers-1, 0)
	t.doubted = t.doubted && t.strangers > 0
}

func (t *trace) noteWAL(op inotify.Op, openWAL func() *walFile) {
	current := t.current()
	switch op {
	case inotify.Opened:
		t.pair()
	case inotify.WriterClosed:
		t.leaving++
	case inotify.Written:
		if current != nil {
			*current = current.then(life{logged: true})
		}
	case inotify.Created, inotify.MovedIn, inotify.Deleted, inotify.MovedOut:
		if current != nil {
			current.ended = true
		}
		t.foreign = t.foreign || op == inotify.MovedIn || op == inotify.MovedOut
		if op == inotify.Created || op == inotify.MovedIn {
			t.begin(openWAL)
		}
	default:
	}
}

func (t *trace) begin(openWAL func() *walFile) {
	if len(t.lives) == maxLives {
		t.close()
		t.lives, t.foreign = nil, true
	}
	t.lives = append(t.lives, life{created: true, file: openWAL()})
}

// dropUnusedLife forgets the WAL that has just ended, if it was new and nothing was written during its life.
func (t *trace) dropUnusedLife() bool {
	last := len(t.lives) - 1
	if last < 0 || !t.lives[last].created || t.lives[last].logged || t.lives[last].checkpointed {
		return false
	}
	t.lives[last].file.close()
	t.lives = t.lives[:last]
	return true
}

// take returns the lives so far, and goes on with the one that has not ended.
func (t *trace) take() []life {
	taken, continues := t.lives, t.current() != nil
	t.lives = nil
	if continues {
		t.lives = []life{{}}
	}
	return taken
}

func (t *trace) close() {
	for _, l := range t.lives {
		l.file.close()
	}
}
