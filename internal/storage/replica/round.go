package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"torpor/internal/storage/history"
	"torpor/internal/storage/store"
)

// round saves what has changed. A wide one includes the trailing files.
// The status and the observer learn of it before its waiters do, so that
// metrics and usage include every write that was acknowledged.
func (r *Replica) round(ctx context.Context, wide bool) error {
	err := r.send(ctx, wide)
	r.noteOutcome(ctx, err)
	if err != nil {
		return err
	}
	if round := r.pending.round; round != nil {
		r.noteSaved(round)
	}
	r.commit(r.pending)
	r.pending = nil
	return nil
}

// send puts the pending round in the store. It captures one first if there is none.
func (r *Replica) send(ctx context.Context, wide bool) (err error) {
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

// noteSaved takes a round that the store has as the saved state.
func (r *Replica) noteSaved(round *history.Round) {
	r.mu.Lock()
	r.position, r.uploaded, r.stateStale = round.Position, true, true
	r.mu.Unlock()
	r.opts.Observer.Saved(round.Position, round.Stored())
}

// commit releases the waiters of a round that is saved, unless it lacks a file that they must wait for.
func (r *Replica) commit(s *sealed) {
	r.mu.Lock()
	r.capturing = false
	if r.unreadable() == nil {
		r.unsavedSince = time.Time{}
		if !r.dirty.empty() || !r.trailing.empty() || r.metaDirty {
			r.unsavedSince = s.takenAt
		}
		r.advance(s.upTo)
	}
	r.mu.Unlock()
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
