package replica

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"

	"torpor/internal/machine/disk"
	"torpor/internal/storage/sqlitewal"
)

// maxSingleFlushes is the number of paths above which flushing the whole filesystem once is quicker than flushing each.
const maxSingleFlushes = 128

// ErrFolderUnusable says that the local folder is missing, or must not be trusted. The store has the newest data.
var ErrFolderUnusable = errors.New("the data folder itself was removed or moved")

var errClosed = errors.New("replication has closed")

// Close saves what is left, flushes what has changed, and detaches. Every process that
// could write must be gone. After an error it may be called again; nil means that
// the store has everything and that Resume can go on from Position.
func (r *Replica) Close(ctx context.Context) error {
	r.pause()
	if !r.detached {
		if err := r.finish(ctx); err != nil {
			return err
		}
		r.Abandon()
	}
	if !r.stateStale {
		return nil
	}
	return r.saveState()
}

func (r *Replica) finish(ctx context.Context) error {
	if r.pending != nil {
		if err := r.round(ctx, true); err != nil {
			return err
		}
	}
	if err := r.saveAll(ctx); err != nil {
		return err
	}
	for _, f := range r.followed {
		if f.hasCommits && f.follower.log.HasCommits() {
			f.stored.walPages = f.follower.log.Pages()
		}
	}
	return r.flush()
}

// flush makes the changes of this wake durable on the disk, which the record of the stop will vouch for.
func (r *Replica) flush() error {
	names := maps.Clone(r.unflushed)
	for name := range r.unflushed {
		names[path.Dir(name)] = true
		if f := r.files[name]; f != nil && f.folded() {
			names[name+sqlitewal.WALSuffix] = true
		}
	}
	if len(names) > maxSingleFlushes {
		return disk.SyncFilesystem(r.opts.Root)
	}
	for name := range names {
		if r.files[name].isSymlink() {
			continue
		}
		changed, err := r.openFile(name)
		if err == nil {
			err = errors.Join(changed.Sync(), changed.Close())
		}
		if errors.Is(err, fs.ErrPermission) {
			return disk.SyncFilesystem(r.opts.Root)
		}
		// What is no longer saved may be gone, or a pipe.
		if err != nil && r.files[name] != nil {
			return err
		}
	}
	return nil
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
	for name := range r.followed {
		r.unfollow(name)
	}
	r.pending.release()
	r.draft.spool.close()
	_ = r.root.Close()
}

func (r *Replica) pause() {
	r.stopLoop()
	r.looping.Wait()
	r.attach(nil)
}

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
