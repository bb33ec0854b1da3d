package replica

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/openfiles"
	"torpor/internal/storage/history"
)

const (
	// unfrozenTries is how often a capture races the app before it freezes it.
	unfrozenTries   = 2
	maxCaptureTries = 20
	freezeTimeout   = 5 * time.Second
)

var errMustFreeze = errors.New("the files can be read only while the app is frozen")

// capture reads a state that the folders really had at one moment. It reads
// what changed, and then what changed meanwhile, until nothing has.
type capture struct {
	r *Replica
	// wide is set if the trailing files are read too.
	wide   bool
	frozen bool
	// polled is set after the first look at the open files.
	polled bool
	// work is the dirt that is taken and not yet read.
	work dirt
	// upTo is the count of changes that the capture answers for.
	upTo      uint64
	takenAt   time.Time
	meta      history.Meta
	metaDirty bool
	// altered has the paths whose mode, owner or times the app has set.
	altered map[string]bool
}

// attempt is one pass over a capture's work.
type attempt struct {
	*capture
	jobs map[string]*job
	open openfiles.Snapshot
	// harmless has, by path, the changes during the attempt that leave what was read of it whole.
	harmless map[string]reason
	// postponed has the databases that are left to the next attempt.
	postponed map[string]bool
}

func (r *Replica) capture(wide bool) (_ *sealed, err error) {
	c := &capture{r: r, wide: wide, altered: map[string]bool{}}
	defer func() {
		if c.frozen {
			err = errors.Join(err, r.app.Thaw())
		}
	}()
	if err := c.run(); err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dirty.add(c.work)
		r.metaDirty = r.metaDirty || c.metaDirty
		return nil, err
	}
	return r.seal(c), nil
}

func (c *capture) run() error {
	mustFreeze := false
	for try := range maxCaptureTries {
		if (mustFreeze || try >= unfrozenTries) && !c.frozen && c.r.app != nil {
			if err := c.freeze(); err != nil {
				return err
			}
		}
		c.take()
		a := &attempt{capture: c, jobs: map[string]*job{}, harmless: map[string]reason{}, postponed: map[string]bool{}}
		err := a.read()
		mustFreeze = errors.Is(err, errMustFreeze)
		switch {
		case mustFreeze:
			continue
		case err != nil:
			return err
		}
		c.work = dirt{}
		// Even a frozen app is checked for changes, since a stop thaws it.
		if a.isConsistent() {
			return nil
		}
	}
	return errors.New("the folder keeps changing even while the app is paused")
}

func (c *capture) freeze() error {
	ctx, cancel := context.WithTimeout(context.Background(), freezeTimeout)
	defer cancel()
	if err := c.r.app.Freeze(ctx); err != nil {
		return fmt.Errorf("pause the app to read its files: %w", err)
	}
	c.frozen = true
	return nil
}

// take adds the changes so far to the work.
func (c *capture) take() {
	r := c.r
	r.watcher.Drain()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.poll(c.wide && !c.polled)
	c.polled = true
	for name := range r.dirty.paths {
		// A move has put a trailing file among what answers wait for.
		c.wide = c.wide || r.patterns.trails(name) && !r.files[name].isFolder()
	}
	c.work.add(r.dirty)
	r.dirty, r.capturing, r.asked = dirt{}, true, false
	if c.wide {
		c.work.add(r.trailing)
		r.trailing = dirt{}
	}
	for name, trouble := range r.problems {
		if trouble.hasContent {
			c.work.mark(name, renamed)
		}
	}
	if r.scanning {
		c.work.scan, c.work.lost = true, true
	}
	c.upTo, c.takenAt = r.changes.Load(), time.Now()
	c.meta, c.metaDirty, r.metaDirty = r.meta, c.metaDirty || r.metaDirty, false
}

func (a *attempt) read() error {
	r := a.r
	if a.work.scan && !r.rootInPlace() {
		r.fail(ErrFolderUnusable)
	}
	if err := r.Err(); errors.Is(err, ErrFolderUnusable) {
		return err
	}
	edits := len(r.draft.before)
	if a.work.lost && r.app != nil {
		r.opts.Observer.FellBack(FallbackScan)
	}
	for _, name := range slices.Sorted(maps.Keys(a.work.paths)) {
		why := a.work.paths[name]
		a.altered[name] = a.altered[name] || why&altered != 0
		if err := a.examine(name, why); err != nil {
			return err
		}
		if why&renamed != 0 {
			a.restatFolder(path.Dir(name))
		}
	}
	if a.work.scan {
		if err := a.examineChildren("."); err != nil {
			return err
		}
	}
	// With no events, nothing would tell that the folders changed while they were read.
	foundChanges := len(a.jobs) > 0 || len(r.draft.before) > edits
	if a.work.lost && r.app != nil && !a.frozen && foundChanges {
		return errMustFreeze
	}
	if a.work.lost && r.app != nil && !r.isScanning() {
		r.findOpened()
	}
	return a.readJobs()
}

// restatFolder takes the time that a change of its names has given a folder.
func (a *attempt) restatFolder(name string) {
	f := a.r.files[name]
	if stat, err := a.r.lstat(name); err == nil && f.isFolder() && stat.Mode&unix.S_IFMT == unix.S_IFDIR && stat.Ino == f.stamp.Inode {
		next := f.attributes
		next.stamp = disk.StampOf(&stat)
		a.r.describe(name, next)
	}
}

// isConsistent reports whether what has been read is a state that the folders had. That is so if
// nothing has changed since the attempt began, or only one file, in a way that is harmless to its reading.
func (a *attempt) isConsistent() bool {
	r := a.r
	r.watcher.Drain()
	r.mu.Lock()
	defer r.mu.Unlock()
	// An answer that came during the attempt could not know yet which stamps are racy,
	// and may follow a write through a mapping that the read has missed.
	unsure := r.asked && !a.frozen
	for name, o := range r.opened {
		r.pollFile(name, o, unsure && (o.confirmed || o.balance > 0))
	}
	since := []dirt{r.dirty}
	if a.wide {
		since = append(since, r.trailing)
	}
	changed := 0
	for _, d := range since {
		// In a host without watches, each answer asks for a scan, which is no change.
		if d.scan && (!r.scanning || !a.work.lost) {
			return false
		}
		for name, why := range d.paths {
			changed++
			if changed > 1 || why&^a.harmless[name] != 0 {
				return false
			}
		}
	}
	if r.dirty.empty() && !r.metaDirty {
		a.upTo = r.changes.Load()
	}
	return true
}

func (r *Replica) isScanning() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.scanning
}
