package replica

import (
	"path"

	"golang.org/x/sys/unix"

	"torpor/internal/storage/history"
	"torpor/internal/storage/sqlitewal"
)

// takeKnown starts from the files that are known to be as the parent has them. The
// first round then reads only those whose stamps have changed since.
func (r *Replica) takeKnown(start Start) {
	if start.Parent == nil || start.Known == nil {
		return
	}
	folders := map[string]bool{".": true}
	for entry := range start.Parent.Entries() {
		known, name := start.Known[entry.Path], entry.Path
		if known == nil || !known.Matches(start.Parent, name) || r.inExcluded(name) {
			continue
		}
		if !r.isFolderNow(path.Dir(name), folders) {
			continue
		}
		f := &file{size: entry.Size, blocks: known.Blocks, patch: newPatch(name)}
		if len(r.names[known.Stamp.Inode]) > 0 {
			f.blocks = known.Blocks.Clone()
		}
		f.kind, f.mode, f.owner = history.File, entry.Mode, entry.Owner
		f.stamp, f.xattrs = known.Stamp, entry.Xattrs
		r.edit(name)
		r.set(name, f)
		r.noteChanged(name)
		if entry.Database && !matchesAny(r.patterns.untouched, name) {
			r.takeKnownDatabase(name, f)
		}
	}
}

// isFolderNow reports whether a path leads through folders alone. The first round
// would not notice that a file has gone if its folder has gone too. checked keeps the answers.
func (r *Replica) isFolderNow(name string, checked map[string]bool) bool {
	isFolder, found := checked[name]
	if !found {
		stat, err := r.lstat(name)
		isFolder = err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR && r.isFolderNow(path.Dir(name), checked)
		checked[name] = isFolder
	}
	return isFolder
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
