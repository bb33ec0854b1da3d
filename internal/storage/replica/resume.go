package replica

import (
	"fmt"
	"io/fs"

	"torpor/internal/core/claim"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/history"
)

// Resume goes on with a folder that Close left at the given position. It calls
// no store and changes no file. Attach must follow.
func Resume(opts Options, at claim.Position) (*Replica, error) {
	r, err := open(opts)
	if vanished(err) {
		return nil, fmt.Errorf("%w: it is missing", ErrChanged)
	}
	if err != nil {
		return nil, err
	}
	err = r.loadState(at)
	if err == nil {
		err = r.compare()
	}
	if err != nil {
		r.Abandon()
		return nil, err
	}
	return r, nil
}

// compare refuses a folder that lacks any of what was saved. What is new in it
// goes into the next round.
func (r *Replica) compare() error {
	found := map[string]fs.FileInfo{}
	if err := r.walk(".", func(path string, info fs.FileInfo) { found[path] = info }); err != nil {
		return err
	}
	for path, f := range r.files {
		info, present := found[path]
		delete(found, path)
		if !present && (r.excluded(path) || r.exists(path)) {
			r.rescan() // the app's exclusions have grown
			continue
		}
		same := present && (f.Kind == history.Folder || f.Kind == history.Symlink || f.Stamp.sameContent(stampOf(info)))
		if same && f.Kind == history.Database {
			wal, present := found[path+walSuffix]
			same = present && f.WAL.sameContent(stampOf(wal))
		}
		if !same {
			return fmt.Errorf("%w: %q is missing or was changed", ErrChanged, path)
		}
	}
	for path := range found {
		base, suffix := splitSidecar(path)
		if f := r.files[base]; f == nil || suffix != shmSuffix && (suffix != walSuffix || f.Kind != history.Database) {
			r.touch(path)
		}
	}
	return nil
}

// Attach opens and locks the databases of a resumed folder. No process may start
// before it returns: a commit and a checkpoint would go unseen.
func (r *Replica) Attach() {
	for _, path := range sortedKeys(r.files) {
		saved := r.files[path]
		if saved.Kind != history.Database || r.excluded(path) {
			continue
		}
		if db, err := r.reattach(path, saved); err == nil {
			r.mu.Lock()
			r.databases[path] = db
			r.mu.Unlock()
			continue
		}
		// What is saved next is a full copy, by a new chain or as a plain file.
		_ = disk.RemoveAll(r.chainDir(saved.Chain)) // the next epoch clears it otherwise
		r.adopt(path)
		r.touch(path, path+walSuffix)
	}
}
