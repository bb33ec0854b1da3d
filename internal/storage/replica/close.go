package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Close saves what is left and detaches. Every process that could write must
// be gone. After an error it may be called again; nil means that the store
// has everything and that Resume can go on from Position.
func (r *Replica) Close(ctx context.Context) error {
	r.pause()
	if !r.detached {
		if err := r.finish(ctx); err != nil {
			return err
		}
		r.Abandon()
	}
	return r.saveState()
}

func (r *Replica) finish(ctx context.Context) error {
	if err := r.resend(ctx); err != nil {
		return err
	}
	if r.spoiled != nil {
		return r.spoiled
	}
	r.adoptUsed(0)
	for _, db := range r.attached() {
		// A failure only makes the next wake slower, or shows again in the round.
		_ = r.lighten(db)
	}
	err := r.spoiled
	if err == nil {
		err = r.saveAll(ctx)
	}
	if r.spoiled != nil {
		return r.finish(ctx)
	}
	return err
}

func (r *Replica) resend(ctx context.Context) error {
	if r.pending == nil {
		return nil
	}
	return r.round(ctx, true)
}

// Abandon detaches without saving anything more.
func (r *Replica) Abandon() {
	r.pause()
	if r.detached {
		return
	}
	r.detached = true
	r.fail(errClosed)
	r.watcher.Close()
	for _, db := range r.attached() {
		db.close()
	}
	for _, f := range r.parked {
		_ = f.Close() // nothing was written through it
	}
	r.pending.release()
	_ = r.root.Close()
}

func (r *Replica) pause() {
	r.stopLoop()
	r.looping.Wait()
	r.freezer = nil
}

var errClosed = errors.New("replication has closed")

// fail lets no answer leave any more.
func (r *Replica) fail(err error) {
	if r.failure.CompareAndSwap(nil, &err) {
		close(r.broken)
	}
}

// Broken is closed when the app must stop because no answer can leave any more.
func (r *Replica) Broken() <-chan struct{} { return r.broken }

// Err says why the replica is broken, and is nil until it is.
func (r *Replica) Err() error {
	if err := r.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// ErrFolderUnusable says that the local folder is missing, or must not be
// trusted. The store has the newest data.
var ErrFolderUnusable = errors.New("the data folder itself was removed or moved")

// spoiledError tells the owner to treat the folder like one that is gone.
type spoiledError struct{ error }

func (spoiledError) Is(target error) bool { return target == ErrFolderUnusable }

// spoil gives up the folder. SQLite may have mixed two databases in it, and
// does so again at the app's last close, while the store has every answer given.
func (r *Replica) spoil(path string, cause error) {
	r.spoiled = spoiledError{fmt.Errorf("the app changed the files of %s, and %w; "+
		"it restarts on its last saved data, and that database is left untouched from now on", path, cause)}
	r.fail(r.spoiled)
	// Only this may still be saved, so that the same does not happen again.
	r.pending = newCapture(r, false)
	r.pending.meta, r.pending.metaDirty, r.pending.upTo = r.savedMeta, true, r.saved.Load()
	r.pending.meta.Untouched = append(slices.Clip(r.savedMeta.Untouched), path)
	_ = r.pending.finish() // with no paths it cannot fail
}
