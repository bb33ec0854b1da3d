package replica

import (
	"errors"
	"slices"
	"time"

	"torpor/internal/storage/history"
)

// capture is a round in the making.
type capture struct {
	r    *Replica
	wide bool
	// taken is all the dirt that the capture answers for, and upTo its count of changes.
	taken     dirt
	upTo      uint64
	takenAt   time.Time
	meta      history.Meta
	metaDirty bool
	// last is the database that was read last, if nothing was read after it.
	last string

	// next has the paths that were read. A nil file is one that is gone.
	next     map[string]*file
	children family
	synced   map[string]*database
	spool    spool
	// round is set by seal, unless nothing has changed.
	round *history.Round
}

func newCapture(r *Replica, wide bool) *capture {
	return &capture{r: r, wide: wide, next: map[string]*file{}, children: family{}, synced: map[string]*database{}, spool: spool{dir: r.opts.Work}}
}

func (c *capture) release() {
	if c != nil {
		c.spool.close()
	}
}

// take returns the changes that the capture has yet to read, or false if what
// it has read is a state that the folder had.
func (c *capture) take(always bool) (work dirt, more bool) {
	r := c.r
	r.opts.Hub.Drain()
	r.mu.Lock()
	defer r.mu.Unlock()
	others := len(r.dirty.commits)
	if r.dirty.commits[c.last] {
		others--
	}
	openFilesDue := c.wide && len(r.dirty.open) > 0
	if !always && others == 0 && !r.dirty.hasFiles() && !openFilesDue {
		return dirt{}, false
	}
	work, r.dirty = r.dirty, dirt{}
	c.wide = c.wide || c.last != "" || work.hasFiles() || len(work.commits) > 1
	if !c.wide {
		r.dirty.open, work.open = work.open, nil
	}
	c.taken.add(work)
	c.upTo, c.takenAt = r.changes.Load(), time.Now()
	c.meta, c.metaDirty, r.metaDirty = r.meta, c.metaDirty || r.metaDirty, false
	return work, true
}

// read reads files first and databases last.
func (c *capture) read(work dirt) error {
	c.last = ""
	if work.hasFiles() && !c.r.inPlace() {
		return ErrFolderUnusable
	}
	for _, db := range c.r.attached() {
		if (work.hasFiles() || work.commits[db.path]) && !c.r.intact(db) {
			if err := c.r.retire(db); err != nil {
				return err
			}
			c.forget(db)
			// The file may live on under a name that was refused as a second one.
			work.scan, c.taken.scan = true, true
			for _, suffix := range [...]string{"", walSuffix, shmSuffix} {
				mark(&work.paths, db.path+suffix)
				mark(&c.taken.paths, db.path+suffix)
			}
		}
	}
	for path := range work.open {
		mark(&work.paths, path)
	}
	due := map[string]bool{}
	if work.scan {
		if err := c.examineFolder(".", due); err != nil {
			return err
		}
	}
	for _, path := range sortedKeys(work.paths) {
		if err := c.examine(path, true, due); err != nil {
			return err
		}
	}
	for _, db := range c.r.attached() {
		if due[db.path] || work.commits[db.path] {
			if err := c.sync(db); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *capture) sync(db *database) error {
	f, err := c.r.sync(db)
	if errors.Is(err, errDetached) {
		c.forget(db) // the next attempt reads it as a plain file
		return nil
	}
	if err != nil {
		return err
	}
	c.put(db.path, f)
	c.put(db.path+walSuffix, nil)
	c.put(db.path+shmSuffix, nil)
	c.synced[db.path], c.last = db, db.path
	return nil
}

// forget drops what was read from a database whose segments are gone.
func (c *capture) forget(db *database) {
	if c.synced[db.path] != nil {
		delete(c.synced, db.path)
		delete(c.next, db.path)
	}
}

// finish turns what was read into a round.
func (c *capture) finish() error {
	round := &history.Round{Position: c.r.position, Time: time.Now(), Meta: c.meta}
	round.Round++
	round.Meta.Build = *c.r.build.Load()
	named := map[history.Piece]bool{}
	for _, path := range sortedKeys(c.next) {
		change, changed, err := c.change(path)
		if err != nil {
			return err
		}
		if !changed {
			continue
		}
		round.Changes = append(round.Changes, change)
		for _, piece := range slices.Concat(append(change.Segments, change.Pieces)...) {
			if payload, ok := c.spool.payloads[piece]; ok && !named[piece] {
				named[piece] = true
				round.Payloads = append(round.Payloads, payload)
			}
		}
	}
	if len(round.Changes) > 0 || c.metaDirty {
		c.round = round
	}
	return nil
}

func (c *capture) change(path string) (change history.Change, changed bool, err error) {
	before, after := c.r.files[path], c.next[path]
	switch {
	case after == nil:
		return history.Change{Op: history.Remove, Entry: history.Entry{Path: path}}, before != nil, nil
	case after.Kind != history.Database:
		return history.Change{Op: history.Set, Entry: after.entry(path)}, !after.same(before), nil
	}
	change = history.Change{Op: history.Set, Entry: after.entry(path)}
	var from uint64
	if before != nil && before.Chain == after.Chain {
		change.Op, from = history.Append, before.TXID
	}
	for txid := from + 1; txid <= after.TXID; txid++ {
		pieces, err := c.spool.addStable(c.synced[path].segment(txid))
		if err != nil {
			return change, false, err
		}
		change.Segments = append(change.Segments, pieces)
	}
	return change, len(change.Segments) > 0 || after.Mode != before.Mode, nil
}
