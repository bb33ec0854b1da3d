package hostdata

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"torpor/internal/core/config"
	"torpor/internal/core/trust"
	"torpor/internal/machine/hostdir"
	"torpor/internal/node/leaseguard"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
	"torpor/internal/storage/sqlitewal"
)

// recover follows an unclean stop. It answers the questions of trust.Recovery, and carries out the verdict.
func (d *Data) recover(ctx context.Context) error {
	lease, err := d.cfg.Guard.AwaitLease(ctx)
	if err != nil {
		return err
	}
	d.lease = lease
	if err := d.dir.TakeInHome(); err != nil {
		return err
	}
	facts := d.recoveryFacts()
	var saved *history.Point
	for err == nil {
		switch step, why := facts.Next(); step {
		case trust.RecoveryCheckMarker:
			err = coded(d.guard(ctx))
			facts.Unfenced = err == nil
		case trust.RecoveryReadNewest:
			saved, facts.Newest, err = d.readNewest(ctx, facts.Source)
		case trust.RecoveryCheckEmpty:
			facts.Empty = trust.Known(d.isEmpty())
		case trust.RecoveryReadOlder:
			saved, err = d.lastReadable(ctx, facts.Source.Epoch)
			facts.Older, err = trust.Known(saved != nil), coded(err)
		case trust.RecoveryCompareFiles, trust.RecoveryCompareDatabases:
			facts.Missing = trust.Known(d.missingPath(saved, step == trust.RecoveryCompareFiles))
		case trust.RecoveryPostpone:
			return leaseguard.ErrOver
		case trust.RecoverySetAside:
			return d.setAside(ctx, why)
		case trust.RecoveryNewEpoch:
			from := origin{from: facts.Source, cause: causeRecovery}
			if saved != nil {
				from = originOf(saved, causeRecovery)
			}
			from.replaces = facts.Source.Epoch
			err = d.shareWithSource(ctx, &from, facts.Source)
			defer from.unpin()
			if err != nil {
				return err
			}
			return d.begin(ctx, from)
		}
	}
	return err
}

// recoveryFacts returns what the record and the replicated state say.
func (d *Data) recoveryFacts() trust.Recovery {
	facts := trust.Recovery{Local: d.record.Position, Rebooted: d.record.Boot != d.cfg.Boot, Async: d.config.Durability == config.Async}
	if c, err := d.claim(); err == nil {
		facts.Holder, facts.Source = c.Holder == d.lease.Holder, c.Source
	}
	facts.Standing = d.cfg.Cluster.State().Standing(d.lease.Holder)
	return facts
}

func (d *Data) isEmpty() bool { return !hasData(d.dir) }

func hasData(dir hostdir.Dir) bool {
	return slices.ContainsFunc(history.SavedFolders, func(folder string) bool { return !isEmpty(dir.Saved(folder)) })
}

// isEmpty is false for a folder that cannot be read, which may contain anything.
func isEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	return errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0
}

// missingPath returns a saved path that the folder does not have, or "". Unless allFiles is set, only databases count.
func (d *Data) missingPath(saved *history.Point, allFiles bool) string {
	if _, err := os.Stat(d.dir.Data()); err != nil {
		return "."
	}
	for entry := range saved.Entries() {
		if sqlitewal.IsSidecar(entry.Path) || !allFiles && !entry.Database {
			continue
		}
		info, err := os.Lstat(filepath.Join(string(d.dir), entry.Path))
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 && entry.Size > 0 {
			return replica.Shown(entry.Path)
		}
		if entry.Folded && d.lostWAL(saved, entry.Path, allFiles) {
			return replica.Shown(entry.Path + sqlitewal.WALSuffix)
		}
	}
	return ""
}

// lostWAL reports whether saved commits may have gone with a database's WAL. SQLite
// removes it, and then its index, once the main file has them all. Unless strict, that is taken to be what happened.
func (d *Data) lostWAL(saved *history.Point, name string, strict bool) bool {
	exists := func(suffix string) bool {
		_, err := os.Lstat(filepath.Join(string(d.dir), name+suffix))
		return err == nil
	}
	if exists(sqlitewal.WALSuffix) || !strict && !exists(sqlitewal.IndexSuffix) {
		return false
	}
	return !replica.Matches(string(d.dir), saved, d.history.Hasher(), name)
}
