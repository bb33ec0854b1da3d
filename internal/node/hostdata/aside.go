package hostdata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/state"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/history"
)

// A data folder that is set aside is named INCARNATION.UNTIL, and each other saved folder INCARNATION.UNTIL-FOLDER.
const untilLayout = "20060102T150405.000000000Z"

// parseAside splits the name of a folder that is set aside.
func parseAside(name string) (incarnation, until, folder string) {
	incarnation, rest, _ := strings.Cut(name, ".")
	until, folder, _ = strings.Cut(rest, "-")
	return incarnation, until, cmp.Or(folder, history.DataFolder)
}

// setAside moves a folder that is not trusted out of the way. It may contain
// writes that the store lacks, so the operator can read it for the retention period.
func (d *Data) setAside(ctx context.Context, why string) error {
	// The record is about to forget how far the host got, and no restore may fall short of that.
	if err := d.noteSaved(ctx, proposeTimeout, state.Saved{Host: d.ref, At: d.record.Position}); err != nil {
		return err
	}
	if !d.isEmpty() {
		place, err := d.moveAside(d.ref, cmp.Or(d.config.Data.Retention, config.DefaultRetention))
		if err != nil {
			return err
		}
		d.timeline.Note(fmt.Sprintf("the local data folder is set aside in %s, because %s", place, why))
		d.cfg.Log.Warn("a host's local data is set aside", "host", d.ref.Name, "folder", place, "why", why)
	}
	d.record.Position = claim.Position{}
	return nil
}

func (m *Manager) moveAside(ref state.HostRef, retention time.Duration) (string, error) {
	place := filepath.Join(m.cfg.Aside, ref.Incarnation+"."+time.Now().Add(retention).UTC().Format(untilLayout))
	if err := disk.MkdirAll(m.cfg.Aside, 0o700); err != nil {
		return "", err
	}
	for _, folder := range history.SavedFolders {
		from, to := m.dir(ref).Saved(folder), place
		if folder != history.DataFolder {
			to += "-" + folder
		}
		if isEmpty(from) {
			continue
		}
		if err := os.Rename(from, to); err != nil {
			return "", err
		}
	}
	return place, errors.Join(disk.SyncDir(m.cfg.Aside), disk.SyncDir(string(m.dir(ref))))
}

// removeAside removes the folders set aside for which selected is true.
func (m *Manager) removeAside(selected func(incarnation string, until time.Time) bool) error {
	entries, err := os.ReadDir(m.cfg.Aside)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		incarnation, stamp, _ := parseAside(entry.Name())
		if until, bad := time.Parse(untilLayout, stamp); bad == nil && selected(incarnation, until) {
			err = errors.Join(err, disk.RemoveAll(filepath.Join(m.cfg.Aside, entry.Name())))
		}
	}
	return err
}

// seeds returns a host's folders that are set aside, newest first, by saved folder. Most of a stale copy is still right.
func (m *Manager) seeds(incarnation string) map[string][]string {
	entries, _ := os.ReadDir(m.cfg.Aside) // without seeds, all is fetched
	seeds := map[string][]string{}
	for _, entry := range slices.Backward(entries) {
		of, _, folder := parseAside(entry.Name())
		if of == incarnation {
			seeds[folder] = append(seeds[folder], filepath.Join(m.cfg.Aside, entry.Name()))
		}
	}
	return seeds
}
