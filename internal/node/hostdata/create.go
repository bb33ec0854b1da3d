package hostdata

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/datafolder"
	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
)

// reserveFor is how long the upload for a new host may take.
const reserveFor = 24 * time.Hour

// Import creates a host whose data is the contents of a tar archive.
func (m *Manager) Import(ctx context.Context, create state.CreateHost, archive io.Reader) (after *state.State, err error) {
	err = m.scratch(func(dir string) error {
		data := filepath.Join(dir, history.DataFolder)
		if err := os.Mkdir(data, 0o700); err != nil {
			return err
		}
		if err := datafolder.Unpack(archive, data, m.cfg.Limits.Import); err != nil {
			return err
		}
		owners, err := exportLayout.Split(dir, m.cfg.Limits.Import)
		if err != nil {
			return err
		}
		after, err = m.createWithData(ctx, create, dir, owners, origin{cause: causeImport})
		return err
	})
	return after, err
}

// Copy creates a host whose data is a point of another, and which starts no older build than that data allows. The zero position stands for the newest point.
func (m *Manager) Copy(ctx context.Context, c *claim.Claim, at claim.Position, create state.CreateHost) (after *state.State, from *history.Point, err error) {
	at, content, err := m.chooseForCopy(ctx, c, at)
	if err != nil {
		return nil, nil, err
	}
	err = m.Read(ctx, c, at, func(point *history.Point, dir string) error {
		from = point
		copied := originOf(point, causeCopy)
		// The versions and points of the original mean nothing to its copy.
		copied.meta.Build, copied.meta.Since, copied.meta.Undo = content, 0, claim.Position{}
		after, err = m.createWithData(ctx, m.cfg.Cluster.State().WithBuildsOfCopy(create, c, content), dir, point.Owners(), copied)
		return err
	})
	return after, from, err
}

// chooseForCopy returns the point to copy, and the content id of the build that its data belongs to.
// A point from before a trial admitted clients may be half migrated, so the one before the trial stands in for it.
func (m *Manager) chooseForCopy(ctx context.Context, c *claim.Claim, at claim.Position) (_ claim.Position, content string, _ error) {
	hist := m.repository.History(c.Incarnation)
	defer hist.Pin()()
	saved := m.Saved(c)
	point, err := m.load(ctx, c, at)
	if err != nil {
		return at, "", coded(err)
	}
	writer, base := point.Meta.Writer(), c.Base().Content()
	newest := point.Epoch == saved.Epoch && point.Round >= saved.Round
	if writer.Undo.Epoch > 0 {
		before, err := hist.Load(ctx, writer.Undo)
		switch {
		case err == nil && newest && c.Unfinished(writer):
			return before.Position, cmp.Or(base, before.Meta.Build), nil
		case err == nil:
			return before.Position, before.Meta.Build, nil
		case fault.CodeOf(err) != fault.NotFound:
			return at, "", coded(err)
		}
	}
	switch {
	case newest && c.Knows(writer):
		return point.Position, base, nil
	case point.FirstFormat() && writer.Content != base && !slices.Contains(point.Meta.Migrated, writer.Content):
		// Format 1 also names a build that was only about to start.
		return point.Position, "", nil
	}
	return point.Position, writer.Content, nil
}

// createWithData uploads the saved folders in dir as the first epoch of a new incarnation, and only then
// creates its claim. So no request can find the host without its data. The daemon has written dir, so the owners on the disk count for nothing.
func (m *Manager) createWithData(ctx context.Context, create state.CreateHost, dir string, owners hostdir.Owners, from origin) (*state.State, error) {
	create.Region = m.cfg.Region
	reserved := state.Remains{Host: create.Host, App: create.App, Region: m.cfg.Region, Until: time.Now().Add(reserveFor)}
	if _, err := m.propose(ctx, state.Reserve{Remains: reserved}); err != nil {
		return nil, err
	}
	hist := m.repository.History(create.Host.Incarnation)
	var bytes int64
	err := m.scratch(func(work string) error {
		opts := replica.Options{
			Root: dir, Work: filepath.Join(work, "replica"), Owners: owners,
			Hub: m.hub, History: hist, Guard: m.guard, Observer: unobserved{},
		}
		begun, err := replica.Begin(ctx, opts, replica.Start{Epoch: 1, Meta: from.meta})
		if err != nil {
			return err
		}
		begun.Abandon()
		if status := begun.Status(); status.Incomplete {
			return fault.New(fault.Invalid, "not all of the data can be saved: %v", status.Problems)
		}
		create.Source, bytes = begun.Status().Position, begun.Bytes()
		return hist.MarkLive(ctx, create.Source.Epoch, from.live())
	})
	if err != nil {
		return nil, coded(err)
	}
	after, err := m.propose(ctx, create)
	m.cfg.Meter.NoteData(create.Host, bytes)
	m.cfg.Meter.NoteStoreChange(create.Host, create.Source)
	return after, err
}
