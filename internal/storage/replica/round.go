package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"torpor/internal/storage/store"
)

const (
	// unfrozenTries is how often a capture races the app before it freezes it.
	unfrozenTries   = 2
	maxCaptureTries = 20
	freezeTimeout   = 5 * time.Second
)

// round saves what has changed. A wide one includes files that are still open.
func (r *Replica) round(ctx context.Context, wide bool) (err error) {
	defer func() { r.noteOutcome(ctx, err) }()
	if r.pending == nil {
		if r.spoiled != nil {
			return r.spoiled
		}
		c, err := r.capture(wide)
		if err != nil {
			return err
		}
		r.pending = c
	}
	if round := r.pending.round; round != nil {
		if err := r.opts.History.Upload(ctx, round, r.opts.Observer.Uploading); err != nil {
			return fmt.Errorf("upload: %w", err)
		}
		// Looking for the marker after the upload is what makes a round safe: a
		// successor lists the store only after it has written the marker.
		if err := r.opts.Guard(ctx); err != nil {
			if errors.Is(err, store.ErrFenced) {
				r.fail(err)
			}
			return err
		}
	}
	r.commit(r.pending)
	r.pending = nil
	return nil
}

func (r *Replica) noteOutcome(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	r.mu.Lock()
	before := r.lastError
	r.lastError = err
	r.mu.Unlock()
	switch {
	case err != nil && before == nil:
		r.opts.Observer.Note("changes are not being saved: " + err.Error())
	case err == nil && before != nil:
		r.opts.Observer.Note("changes are being saved again")
	}
}

// capture reads a state that the folder really had at one moment. It reads
// what changed, and then what changed meanwhile, until nothing has. Commits to
// the database that was read last do not count, since reading one is atomic.
func (r *Replica) capture(wide bool) (_ *capture, err error) {
	c := newCapture(r, wide)
	defer func() {
		if err != nil {
			r.mu.Lock()
			r.dirty.add(c.taken)
			r.metaDirty = r.metaDirty || c.metaDirty
			r.mu.Unlock()
			c.release()
		}
	}()
	work, more := c.take(true)
	for try := 0; more; try++ {
		switch {
		case try == maxCaptureTries:
			return nil, errors.New("the folder keeps changing even while the app is paused")
		case try < unfrozenTries || r.freezer == nil:
			work, more, err = c.attempt(work)
		default:
			work, more, err = r.attemptFrozen(c, work)
		}
		if err != nil {
			return nil, err
		}
	}
	return c, c.finish()
}

// attempt reads work, and returns what has changed meanwhile.
func (c *capture) attempt(work dirt) (dirt, bool, error) {
	if err := c.read(work); err != nil {
		return dirt{}, false, err
	}
	work, more := c.take(false)
	return work, more, nil
}

// attemptFrozen still checks for changes, since a stop thaws the app.
func (r *Replica) attemptFrozen(c *capture, work dirt) (_ dirt, _ bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), freezeTimeout)
	defer cancel()
	if err := r.freezer.Freeze(ctx); err != nil {
		return dirt{}, false, fmt.Errorf("pause the app to read its files: %w", err)
	}
	defer func() { err = errors.Join(err, r.freezer.Thaw()) }()
	last, _ := c.take(true)
	work.add(last)
	return c.attempt(work)
}

// commit takes a round that the store has as the saved state, and releases its waiters.
func (r *Replica) commit(c *capture) {
	for path, f := range c.next {
		r.replace(path, f)
	}
	r.mu.Lock()
	for path, f := range c.next {
		if !r.dirty.paths[path] {
			r.classify(path, f)
		}
	}
	if c.round != nil {
		r.position, r.savedMeta = c.round.Position, c.meta
	}
	r.unsavedSince = time.Time{}
	if !r.dirty.empty() || r.metaDirty {
		r.unsavedSince = c.takenAt
	}
	r.saved.Store(c.upTo)
	close(r.advanced)
	r.advanced = make(chan struct{})
	r.mu.Unlock()
	if c.round != nil {
		r.opts.Observer.Saved(c.round.Position)
	}
	for _, db := range c.synced {
		db.dropSaved(r.files[db.path])
	}
	c.release()
}

// saveAll compares the whole folder with what is saved, and sends the difference.
func (r *Replica) saveAll(ctx context.Context) error {
	r.rescan()
	return r.round(ctx, true)
}
