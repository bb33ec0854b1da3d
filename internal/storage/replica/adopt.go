package replica

import (
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/ident"
	"torpor/internal/machine/inotify"
)

const (
	// convertBytes is the size from which a database in rollback-journal mode is
	// switched to WAL. A smaller one is cheap to compare block by block, and
	// leaving it alone cannot upset an app that insists on its journal mode.
	convertBytes = 16 << 20
	// adoptDelay spares a database that is built under one name and then renamed.
	adoptDelay = time.Second
	// After lullTries without a lull, attaching goes ahead without one.
	lullTries = 10
	maxTries  = lullTries + 3
	// walFormat is the write version in the header of a database in WAL mode.
	walFormat = 2
)

// use is what the watcher has seen of a file that is not attached. A file that
// nobody writes as a database, such as an upload, is never altered.
type use struct {
	since                time.Time
	wal, shared, journal bool
	tries                int
	triedAt              time.Time
}

// noteUse runs under mu.
func (r *Replica) noteUse(base, suffix string, op inotify.Op) {
	if suffix == "" && op == inotify.Gone {
		delete(r.uses, base)
	}
	if suffix == "" || op != inotify.Written {
		return
	}
	u := r.uses[base]
	if u == nil {
		u = &use{since: time.Now()}
		r.uses[base] = u
	}
	// A WAL with no -shm belongs to an app that locks everyone else out.
	u.wal, u.shared, u.journal = u.wal || suffix == walSuffix, u.shared || suffix == shmSuffix, u.journal || suffix == journalSuffix
}

// adoptUsed attaches the files that have been written as databases for at
// least the given time, and reports whether any must wait.
func (r *Replica) adoptUsed(delay time.Duration) (more bool) {
	r.opts.Hub.Drain()
	r.mu.Lock()
	var ready []string
	for path, u := range r.uses {
		// In a new folder the -shm file is made before the watch, and a memory map raises no event.
		u.shared = u.shared || u.wal && r.exists(path+shmSuffix)
		saved := r.files[path]
		sharedWAL := u.wal && u.shared
		worthConverting := u.journal && saved != nil && saved.Size >= convertBytes
		wanted := sharedWAL || worthConverting
		switch {
		case u.tries >= maxTries || !wanted:
		case time.Since(u.since) < delay || time.Since(u.triedAt) < delay:
			more = true
		default:
			ready, u.triedAt = append(ready, path), time.Now()
		}
	}
	r.mu.Unlock()
	for _, path := range ready {
		tries := r.tried(path)
		attached := false
		r.traffic.lull(tries > lullTries, func() { attached = r.adopt(path) })
		more = more || !attached
	}
	return more
}

func (r *Replica) tried(path string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.uses[path]
	if u == nil {
		return 0
	}
	u.tries++
	return u.tries
}

// adopt hands a file to Litestream. One that it cannot take stays a plain file,
// which costs more for each commit and is as safe.
func (r *Replica) adopt(path string) bool {
	if r.database(path) != nil {
		return true
	}
	if !r.attachable(path) {
		return false
	}
	chain := ident.New()
	db, err := r.attach(path, chain)
	if err != nil {
		_ = disk.RemoveAll(r.chainDir(chain)) // the next epoch clears it otherwise
		return false
	}
	// The events of the attach itself must not look like a replacement.
	r.opts.Hub.Drain()
	r.mu.Lock()
	r.databases[path] = db
	delete(r.uses, path)
	r.mu.Unlock()
	r.touch(path)
	return true
}

// allowed reports whether Litestream may have a path. It puts the path into a
// URL as it is, and into a metric's label, which panics unless it is UTF-8.
func (r *Replica) allowed(path string) bool {
	abs := r.abs(path)
	return !strings.ContainsAny(abs, "?#%") && utf8.ValidString(abs) && !r.excluded(path) && !r.untouched(path)
}

func (r *Replica) attachable(path string) bool {
	if !r.allowed(path) {
		return false
	}
	info, err := r.root.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || r.isLocked(info) {
		return false
	}
	source, err := r.root.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = source.Close() }()
	header := make([]byte, len(sqliteMagic)+3)
	_, err = io.ReadFull(source, header)
	return err == nil && strings.HasPrefix(string(header), sqliteMagic) && (header[len(header)-1] == walFormat || info.Size() >= convertBytes)
}
