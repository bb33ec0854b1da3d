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
	"torpor/internal/core/state"
	"torpor/internal/system/history"
	"torpor/internal/system/ident"
	"torpor/internal/system/replica"
)

// origin is where the data of a new epoch came from.
type origin struct {
	from      claim.Position
	cause     string
	meta      history.Meta
	databases []string
	// restore is the id of the transition that the epoch completes, if any.
	restore string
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
	after, err := d.propose(ctx, state.TakeEpoch{Host: d.ref, By: d.cfg.Self, ID: ident.New()})
	if err != nil {
		return err
	}
	c, err := after.Find(d.ref)
	if err != nil {
		return err
	}
	begun, err := replica.Begin(ctx, d.options(), c.Attempt, from.meta, from.databases)
	d.transfer.Store(nil)
	if err != nil {
		return coded(err)
	}
	base := begun.Status().Position
	_, err = d.propose(ctx, state.CommitEpoch{Host: d.ref, By: d.cfg.Self, Base: base, Replaces: c.Source.Epoch, Restore: from.restore})
	if err == nil {
		// From here on the folder is a copy of the new epoch, whatever else fails.
		err = d.note(base)
	}
	if err == nil {
		err = coded(d.history.MarkLive(ctx, base.Epoch, history.Live{From: from.from, Cause: from.cause, Time: time.Now()}))
	}
	if err != nil {
		begun.Abandon()
		return err
	}
	d.replica.Store(begun)
	d.log.Note(fmt.Sprintf("epoch %d begins (%s)", base.Epoch, from.cause))
	if base.Epoch > 1 {
		d.tidy(d.ref)
	}
	return nil
}

// recover follows an unclean stop. Commits may have gone unseen, and a round
// may be half sent, so the old epoch is never written again. The folder seeds
// a new one if it is the newest copy; otherwise the store is the truth.
func (d *Data) recover(ctx context.Context) error {
	source, err := d.source()
	if err != nil {
		return err
	}
	switch {
	case d.record.Position.Epoch != source.Epoch:
		return d.setAside("it is not a copy of the host's current epoch")
	case d.record.Boot != d.cfg.Boot:
		return d.setAside("the machine stopped while the host ran, so its disk may lack recent writes")
	}
	from := origin{from: source, cause: causeRecovery}
	switch newest, err := d.history.Newest(ctx, source); {
	case errors.Is(err, history.ErrDamaged) && d.isEmpty():
		return d.setAside("it is empty")
	case errors.Is(err, history.ErrDamaged):
	case err != nil:
		return coded(err)
	default:
		if missing := d.lacks(newest); missing != "" {
			return d.setAside(fmt.Sprintf("it lacks %q", missing))
		}
		from = originOf(newest, causeRecovery)
	}
	return d.begin(ctx, from)
}

func (d *Data) isEmpty() bool {
	entries, _ := os.ReadDir(d.dir.Data())
	return len(entries) == 0
}

// lacks returns a saved path that the folder does not have. Either the app
// removed it just before the crash or the folder is partial, and nothing tells
// which. Under sync the store has every acknowledged write, so it is the safe
// choice. Under async it would lose some, so only a graver lack counts.
func (d *Data) lacks(saved *history.Point) string {
	if _, err := os.Stat(d.dir.Data()); err != nil {
		return "."
	}
	strict := d.config.Durability != config.Async || d.isEmpty()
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
