package custody

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/system/history"
	"torpor/internal/system/ident"
	"torpor/internal/system/replica"
	"torpor/internal/system/tenure"
)

// origin is where the data of a new epoch came from.
type origin struct {
	from      claim.Position
	cause     string
	meta      history.Meta
	databases []string
	// replaces is the source epoch as it was when the data was chosen.
	replaces uint64
	// transition is the id of the restore or the move that the epoch completes, if any.
	transition string
	// base is the epoch's first point, once it is uploaded.
	base claim.Position
}

func originOf(point *history.Point, cause string) origin {
	from := origin{from: point.Position, cause: cause, meta: point.Meta}
	for _, entry := range point.Entries() {
		if entry.Kind == history.Database {
			from.databases = append(from.databases, entry.Path)
		}
	}
	return from
}

// download restores a point into an empty folder. The point cannot expire meanwhile.
func (d *Data) download(ctx context.Context, find func() (*history.Point, error), dir, cause string) (origin, error) {
	defer d.history.Pin()()
	defer d.transfer.Store(nil)
	d.transfer.Store(&Transfer{Action: Restoring})
	point, err := find()
	if err == nil {
		err = point.Restore(ctx, dir, func(done, total int64) { d.transfer.Store(&Transfer{Action: Restoring, Done: done, Total: total}) })
	}
	if err != nil {
		return origin{}, coded(err)
	}
	return originOf(point, cause), nil
}

// begin makes the folder a new epoch: a fresh number from Raft, a full base in
// the store, the commit that makes it the source, and its live record.
func (d *Data) begin(ctx context.Context, from origin) error {
	begun, err := d.upload(ctx, d.options(), from)
	if err != nil {
		return err
	}
	base := begun.Status().Position
	if err = d.commit(ctx, base, from); err == nil {
		// From here on the folder is a copy of the new epoch, whatever else fails.
		err = d.note(base)
	}
	if err == nil {
		err = d.markLive(ctx, base.Epoch, from)
	}
	if err != nil {
		begun.Abandon()
		return err
	}
	d.replica.Store(begun)
	return nil
}

// upload saves a folder as the base of an epoch that nothing was written under.
func (d *Data) upload(ctx context.Context, opts replica.Options, from origin) (*replica.Replica, error) {
	used, err := d.lastStoredEpoch(ctx)
	if err != nil {
		return nil, coded(err)
	}
	// One number is enough, unless Raft has gone back in time.
	var epoch uint64
	for epoch <= used {
		take := state.TakeEpoch{Host: d.ref, By: d.right.Holder, ID: ident.New()}
		after, err := d.propose(ctx, take)
		if err != nil {
			return nil, err
		}
		c, err := after.Find(d.ref)
		if err != nil {
			return nil, err
		}
		if c.AttemptID != take.ID {
			return nil, fault.New(fault.Stale, "another attempt to start an epoch of %s has begun", c.Name)
		}
		epoch = c.Attempt
	}
	defer d.transfer.Store(nil)
	begun, err := replica.Begin(ctx, opts, epoch, from.meta, from.databases)
	return begun, coded(err)
}

func (d *Data) commit(ctx context.Context, base claim.Position, from origin) error {
	_, err := d.propose(ctx, state.CommitEpoch{Host: d.ref, By: d.right.Holder, Base: base, Replaces: from.replaces, Restore: from.transition})
	return err
}

func (d *Data) markLive(ctx context.Context, epoch uint64, from origin) error {
	if err := d.history.MarkLive(ctx, epoch, history.Live{From: from.from, Cause: from.cause, Time: time.Now()}); err != nil {
		return coded(err)
	}
	d.log.Note(fmt.Sprintf("epoch %d begins (%s)", epoch, from.cause))
	if epoch > 1 {
		d.tidy(d.ref)
	}
	return nil
}

// recover follows an unclean stop. Commits may have gone unseen, and a round
// may be half sent, so the old epoch is never written again. The folder seeds
// a new one if it is the newest copy; otherwise the store is the truth.
func (d *Data) recover(ctx context.Context) error {
	right, err := d.cfg.Tenure.Standing(ctx)
	if err != nil {
		return err
	}
	d.right = right
	c, err := d.claim()
	if err != nil || c.Holder != d.right.Holder {
		if now := d.cfg.Cluster.State(); !now.Standing(d.right.Holder) {
			return tenure.ErrOver // the next enrollment may get the host back
		}
		return d.setAside(ctx, "the host has gone to another node")
	}
	source := c.Source
	switch {
	case d.record.Position.Epoch != source.Epoch:
		return d.setAside(ctx, "it is not a copy of the host's current epoch")
	case d.record.Boot != d.cfg.Boot:
		return d.setAside(ctx, "the machine stopped while the host ran, so its disk may lack recent writes")
	}
	// A stop is tried again and again, and must not upload a base each time that cannot count.
	if err := d.guard(ctx); err != nil {
		return coded(err)
	}
	strict := d.config.Durability != config.Async
	newest, err := d.history.Newest(ctx, source)
	if errors.Is(err, history.ErrDamaged) {
		if d.isEmpty() {
			return d.setAside(ctx, "it is empty")
		}
		// An older point still tells which databases the folder should have.
		strict = false
		newest, err = d.lastReadable(ctx, source.Epoch)
	}
	if err != nil {
		return coded(err)
	}
	from := origin{from: source, cause: causeRecovery}
	if newest != nil {
		if missing := d.lacks(newest, strict || d.isEmpty()); missing != "" {
			return d.setAside(ctx, fmt.Sprintf("it lacks %q", missing))
		}
		from = originOf(newest, causeRecovery)
	}
	from.replaces = source.Epoch
	return d.begin(ctx, from)
}

// isEmpty is false for a folder that cannot be read, which may hold anything.
func (d *Data) isEmpty() bool {
	entries, err := os.ReadDir(d.dir.Data())
	return errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0
}

// lacks returns a saved path that the folder does not have. Either the app
// removed it just before the crash or the folder is partial, and nothing tells
// which. Under sync the store has every acknowledged write, so it is the safe
// choice. Under async it would lose some, so only a graver lack counts.
func (d *Data) lacks(saved *history.Point, strict bool) string {
	if _, err := os.Stat(d.dir.Data()); err != nil {
		return "."
	}
	for _, entry := range saved.Entries() {
		if !strict && entry.Kind != history.Database || strings.HasSuffix(entry.Path, "-journal") || strings.HasSuffix(entry.Path, "-wal") {
			continue
		}
		info, err := os.Lstat(filepath.Join(d.dir.Data(), entry.Path))
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 && entry.Size > 0 {
			return entry.Path
		}
		// Litestream keeps a WAL for as long as it is attached, and commits live in it.
		if _, err := os.Lstat(filepath.Join(d.dir.Data(), entry.Path+"-wal")); err != nil && entry.Kind == history.Database {
			return entry.Path + "-wal"
		}
	}
	return ""
}
