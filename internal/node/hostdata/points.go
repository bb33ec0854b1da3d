package hostdata

import (
	"context"
	"maps"
	"path/filepath"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/machine/datafolder"
	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
)

// Points lists a host's restorable points, newest first.
func (m *Manager) Points(ctx context.Context, c *claim.Claim) ([]history.Listed, error) {
	if c.Source.Epoch == 0 {
		return nil, nil
	}
	points, err := m.repository.History(c.Incarnation).Points(ctx, c.Source.Epoch)
	return points, coded(err)
}

// Read restores a point of a host into a scratch folder and calls use with the folder.
// The zero position stands for the newest point.
func (m *Manager) Read(ctx context.Context, c *claim.Claim, at claim.Position, use func(point *history.Point, dir string) error) error {
	return m.scratch(func(dir string) error {
		point, err := m.restore(ctx, c, at, dir)
		if err != nil {
			return coded(err)
		}
		return use(point, dir)
	})
}

// exportLayout has DATA_DIR at the top of an export.
var exportLayout = datafolder.Layout{Main: history.DataFolder, All: history.SavedFolders}

// Export is Read with the saved folders merged into the one folder that an export has. The owners are by path in that folder.
func (m *Manager) Export(ctx context.Context, c *claim.Claim, at claim.Position, use func(point *history.Point, dir string, owners hostdir.Owners) error) error {
	return m.Read(ctx, c, at, func(point *history.Point, dir string) error {
		owners, err := exportLayout.Merge(dir, point.Owners())
		if err != nil {
			return err
		}
		return use(point, filepath.Join(dir, exportLayout.Main), owners)
	})
}

// CheckDatabases checks the databases in a folder that Read has filled, and returns how many there are.
func CheckDatabases(ctx context.Context, dir string) (int, error) {
	return datafolder.CheckDatabases(ctx, dir, replica.Shown)
}

func (m *Manager) restore(ctx context.Context, c *claim.Claim, at claim.Position, dir string) (*history.Point, error) {
	defer m.repository.History(c.Incarnation).Pin()()
	point, err := m.load(ctx, c, at)
	if err != nil {
		return nil, err
	}
	return point, point.Restore(ctx, dir, nil)
}

// load takes the zero position for the newest point. The caller pins the history.
func (m *Manager) load(ctx context.Context, c *claim.Claim, at claim.Position) (*history.Point, error) {
	hist := m.repository.History(c.Incarnation)
	switch {
	case c.Source.Epoch == 0:
		return nil, fault.New(fault.NotFound, "%s has no data yet, because it has never woken", c.Name)
	case at.Epoch == 0:
		return hist.Newest(ctx, m.Saved(c))
	}
	return hist.Load(ctx, at)
}

// Saved returns the highest position of c that this node knows the store to have.
func (m *Manager) Saved(c *claim.Claim) claim.Position {
	if local := m.Status(c).Position; local.Epoch == c.Source.Epoch && local.Round > c.Source.Round {
		return local
	}
	return c.Source
}

// Difference returns a path whose content differs between two points of a host, or "" if none does.
func (m *Manager) Difference(ctx context.Context, incarnation string, earlier, later claim.Position) (string, error) {
	hist := m.repository.History(incarnation)
	defer hist.Pin()()
	before, err := hist.Load(ctx, earlier)
	if err != nil {
		return "", coded(err)
	}
	after, err := hist.Load(ctx, later)
	if err != nil {
		return "", coded(err)
	}
	path, err := before.FirstDifference(ctx, after)
	if path == "" || err != nil {
		return "", coded(err)
	}
	return replica.Shown(path), nil
}

// Revertible reports whether the build that a host ran at a point can take its data as it is now: no migrate
// hook has changed the data since, and it has the same databases, with the same schemas. Both are read from the store, never from under the app.
// A point that is gone, or a database that cannot be read, counts as a change.
func (m *Manager) Revertible(ctx context.Context, c *claim.Claim, point claim.Position) (bool, error) {
	if point.Epoch == 0 {
		return false, nil
	}
	var schemas [2]map[string]string
	var rewrites [2]uint64
	for i, at := range []claim.Position{point, {}} {
		err := m.Read(ctx, c, at, func(read *history.Point, dir string) (err error) {
			rewrites[i] = read.Meta.Rewrites
			schemas[i], err = datafolder.Schemas(ctx, dir, replica.Shown)
			return err
		})
		if ctx.Err() != nil || fault.CodeOf(err) == fault.StoreUnavailable {
			return false, coded(err)
		} else if err != nil {
			m.cfg.Log.Warn("could not compare a host's schemas", "host", c.Name, "error", err)
			return false, nil
		}
	}
	return rewrites[0] == rewrites[1] && maps.Equal(schemas[0], schemas[1]), nil
}
