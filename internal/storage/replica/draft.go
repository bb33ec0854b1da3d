package replica

import (
	"io"
	"maps"
	"slices"
	"time"

	"torpor/internal/storage/blocks"
	"torpor/internal/storage/history"
)

// draft is the next round in the making. It outlives a capture that fails, so
// what was read never has to be taken back.
type draft struct {
	// before has what the last round said of each path that has changed since: nil if it had no such path.
	before map[string]*history.Entry
	// moved has the files that have lost their last path, by inode, in case they turn up under another.
	moved map[uint64]*file
	spool *spool
}

func newDraft(opts Options) *draft {
	return &draft{before: map[string]*history.Entry{}, moved: map[uint64]*file{}, spool: &spool{dir: opts.Work, room: opts.Room}}
}

// patch is how a file's content differs from the last round.
type patch struct {
	// from is the file of the last round that the content starts with, or "".
	from   string
	writes []history.Write
	// windows has those whose checksum may differ from that file's.
	windows map[int64]bool
}

func newPatch(from string) *patch { return &patch{from: from, windows: map[int64]bool{}} }

func (p *patch) clone() *patch {
	return &patch{from: p.from, writes: slices.Clone(p.writes), windows: maps.Clone(p.windows)}
}

// write adds a range, which is a hole if source is nil.
func (p *patch) write(offset, length int64, source io.ReaderAt, at int64) {
	if n := len(p.writes) - 1; n >= 0 {
		last := &p.writes[n]
		adjoins := last.Offset+last.Length == offset && last.Source == source
		if adjoins && (source == nil || last.At+last.Length == at) {
			last.Length += length
			return
		}
	}
	p.writes = append(p.writes, history.Write{Offset: offset, Length: length, Source: source, At: at})
}

// edit must come before a path's file is changed, replaced or dropped.
func (r *Replica) edit(name string) {
	f := r.files[name]
	if f.isRegular() && f.patch == nil {
		f.patch = newPatch(name)
	}
	if _, noted := r.draft.before[name]; noted {
		return
	}
	r.draft.before[name] = nil
	if f != nil {
		r.draft.before[name] = new(f.entry(name))
	}
}

// drop removes a path and all below it.
func (r *Replica) drop(name string) {
	f := r.files[name]
	if f == nil {
		return
	}
	for child := range r.children[name] {
		r.drop(child)
	}
	if f.isFolder() {
		r.watcher.Remove(name)
	}
	r.edit(name)
	r.unfollow(name)
	if f.isRegular() {
		r.draft.moved[f.stamp.Inode] = f
	}
	r.set(name, nil)
	r.noteChanged(name)
	r.touchLinked(f)
	if f.isRegular() {
		// A write through the name that is gone has changed the file's other names too.
		for _, other := range r.names[f.stamp.Inode] {
			r.touch(other, written|closed)
		}
	}
}

// noteChanged is for a path that is no longer as the last stop flushed it.
func (r *Replica) noteChanged(name string) {
	r.unflushed[name], r.stateStale = true, true
}

// fileFor returns the file to compare an inode's content with, and puts it at the path. Any
// file would give the right result. One that had the inode, or else the path, gives the smallest round.
func (r *Replica) fileFor(name string, inode uint64) *file {
	old := r.files[name]
	r.edit(name)
	if old.isRegular() && old.stamp.Inode == inode {
		return old
	}
	r.drop(name)
	source := r.draft.moved[inode]
	if others := r.names[inode]; len(others) > 0 {
		r.edit(others[0])
		source = r.files[others[0]]
	}
	if source == nil && old.isRegular() {
		source = old
	}
	f := &file{blocks: &blocks.Table{}, patch: newPatch("")}
	if source != nil {
		r.loadBlocks(source)
		f.size, f.blocks = source.size, source.blocks.Clone()
		f.patch = source.patch.clone()
	}
	f.kind, f.stamp.Inode = history.File, inode
	r.set(name, f)
	return f
}

// sealed is a round that no longer changes.
type sealed struct {
	// round is nil if there is nothing to upload.
	round *history.Round
	spool *spool
	// upTo is the count of changes that the round answers for.
	upTo    uint64
	takenAt time.Time
}

func (s *sealed) release() {
	if s != nil {
		s.spool.close()
	}
}

// seal turns the draft into a round. Changes that only reflect others wait for
// a round that has a reason of its own, or for the last one of a wake that has had any.
func (r *Replica) seal(c *capture) *sealed {
	r.relink()
	round := &history.Round{Position: r.position, Time: time.Now(), Meta: c.meta}
	round.Round++
	round.Changes = make([]history.Change, 0, len(r.draft.before))
	due := c.metaDirty
	for _, name := range slices.Sorted(maps.Keys(r.draft.before)) {
		before, f := r.draft.before[name], r.files[name]
		change, differs := changeOf(name, before, f)
		if f != nil {
			f.patch = nil
		}
		if !differs {
			continue
		}
		round.Changes = append(round.Changes, change)
		incidental := isIncidental(before, change) && !c.altered[name]
		due = due || !incidental || r.app == nil && r.uploaded
	}
	result := &sealed{spool: r.draft.spool, upTo: c.upTo, takenAt: c.takenAt}
	next := newDraft(r.opts)
	if due {
		result.round = round
	} else {
		for _, change := range round.Changes {
			next.before[change.Path] = r.draft.before[change.Path]
		}
	}
	if r.start != nil {
		round.Parent = r.start.Parent
	}
	r.draft = next
	return result
}

func changeOf(name string, before *history.Entry, f *file) (change history.Change, differs bool) {
	if f == nil {
		return history.Change{Entry: history.Entry{Path: name}, Remove: true}, before != nil
	}
	change.Entry = f.entry(name)
	differs = before == nil || *before != change.Entry
	if !f.isRegular() || f.link != "" {
		return change, differs
	}
	change.From = name
	if p := f.patch; p != nil {
		change.From, change.Writes = p.from, p.writes
		if len(p.windows) > 0 {
			change.Sums = blocks.Sums{}
		}
		for window := range p.windows {
			change.Sums[window] = f.blocks.Sum(window)
		}
	}
	return change, differs || change.From != name || len(change.Writes) > 0
}

// isIncidental is true for the new time of a folder in which a name came and
// went, and for what a checkpoint changes of a database whose commits are saved.
func isIncidental(before *history.Entry, change history.Change) bool {
	if before == nil || change.Remove {
		return false
	}
	rest := change.Entry
	rest.ModTime, rest.Folded = before.ModTime, before.Folded
	unwritten := change.Link != "" || change.From == change.Path && len(change.Writes) == 0
	return rest == *before && (change.Kind == history.Folder || change.Database && unwritten)
}
