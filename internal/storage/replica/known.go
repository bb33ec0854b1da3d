package replica

import (
	"path"

	"torpor/internal/storage/history"
	"torpor/internal/storage/sqlitewal"
)

// takeKnown starts from the files that are known to be as the parent has them. The
// first round then reads only those whose stamps have changed since.
func (r *Replica) takeKnown(start Start) {
	if start.Parent == nil || start.Known == nil {
		return
	}
	for _, entry := range start.Parent.Entries() {
		known, name := start.Known[entry.Path], entry.Path
		if known == nil || !known.Matches(start.Parent, name) || r.inExcluded(name) {
			continue
		}
		r.expectFolder(path.Dir(name))
		f := &file{size: entry.Size, blocks: known.Blocks, patch: newPatch(name)}
		f.kind, f.mode = history.File, entry.Mode
		f.stamp = stamp{size: known.Stamp.Size, modified: known.Stamp.Modified, changed: known.Stamp.Changed, inode: known.Stamp.Inode}
		r.edit(name)
		r.set(name, f)
		r.noteChanged(name)
		if entry.Database && !matchesAny(r.patterns.untouched, name) {
			r.takeKnownDatabase(name, f)
		}
	}
}

// expectFolder notes a folder and those above it, so that the first round drops their files if they have gone.
func (r *Replica) expectFolder(name string) {
	for ; name != "." && r.files[name] == nil; name = path.Dir(name) {
		r.describe(name, attributes{kind: history.Folder})
	}
}

func (r *Replica) inExcluded(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if r.patterns.excludes(name) {
			return true
		}
	}
	return false
}

// takeKnownDatabase leaves a database that it cannot read to be found by its next change.
func (r *Replica) takeKnownDatabase(name string, f *file) {
	source, err := r.openFile(name)
	if err != nil {
		return
	}
	main, _ := sqlitewal.ReadMain(source)
	_ = source.Close() // it was only read
	r.mu.Lock()
	f.database, f.walMode = main.Database, main.WALMode
	r.mu.Unlock()
	if f.walMode && len(r.followed) < maxFollowed {
		r.resumeFollowing(name, f)
	}
}
