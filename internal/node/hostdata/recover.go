package hostdata

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"torpor/internal/core/config"
	"torpor/internal/node/leaseguard"
	"torpor/internal/storage/history"
)

// recover follows an unclean stop. Commits may have gone unseen, and a round
// may be half sent, so the old epoch is never written again. The folder seeds
// a new one if it is the newest copy; otherwise the store is the truth.
func (d *Data) recover(ctx context.Context) error {
	right, err := d.cfg.Guard.Standing(ctx)
	if err != nil {
		return err
	}
	d.right = right
	c, err := d.claim()
	if err != nil || c.Holder != d.right.Holder {
		if now := d.cfg.Cluster.State(); !now.Standing(d.right.Holder) {
			return leaseguard.ErrOver // the next enrollment may get the host back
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
