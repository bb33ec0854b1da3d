package replica

import (
	"os"
	"sync"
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
	// closing is the close of the last WAL. That of a removed file frees its blocks, which no answer should wait for.
	closing sync.WaitGroup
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
	f.follower.closing.Wait()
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
	return &walFile{File: source, inode: found.Inode}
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
		d.closing.Wait()
		d.closing.Go(d.wal.close)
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
