package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"torpor/internal/storage/store"
)

// round saves what has changed. A wide one includes the trailing files.
func (r *Replica) round(ctx context.Context, wide bool) (err error) {
	defer func() { r.noteOutcome(ctx, err) }()
	if r.crashed != nil {
		return r.crashed
	}
	if r.pending == nil {
		r.pending, err = r.capture(wide)
		if err != nil {
			return err
		}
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
	if err == nil {
		err = r.unreadable()
	}
	r.lastError = err
	r.mu.Unlock()
	switch {
	case err != nil && before == nil:
		r.opts.Observer.Note("changes are not being saved: " + err.Error())
	case err == nil && before != nil:
		r.opts.Observer.Note("changes are being saved again")
	}
}

// commit takes a round that the store has as the saved state. It releases the
// round's waiters, unless the round lacks a file that they must wait for.
func (r *Replica) commit(s *sealed) {
	r.mu.Lock()
	if s.round != nil {
		r.position, r.uploaded, r.stateStale = s.round.Position, true, true
	}
	r.capturing = false
	if r.unreadable() == nil {
		r.unsavedSince = time.Time{}
		if !r.dirty.empty() || !r.trailing.empty() || r.metaDirty {
			r.unsavedSince = s.takenAt
		}
		r.advance(s.upTo)
	}
	r.mu.Unlock()
	if s.round != nil {
		r.opts.Observer.Saved(s.round.Position, s.round.Stored())
	}
	s.release()
}

// advance releases the answers that wait for up to that many changes, under mu.
func (r *Replica) advance(upTo uint64) {
	if upTo > r.saved.Load() {
		r.saved.Store(upTo)
	}
	close(r.advanced)
	r.advanced = make(chan struct{})
}

// saveAll compares the stamp of every file with what is saved, and sends the difference.
func (r *Replica) saveAll(ctx context.Context) error {
	r.rescan()
	return r.round(ctx, true)
}
