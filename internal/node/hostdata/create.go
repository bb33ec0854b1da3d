package hostdata

import (
	"context"
	"io"
	"os"
	"path/filepath"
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

// Copy creates a host whose data is a point of another, as Read chooses it.
func (m *Manager) Copy(ctx context.Context, c *claim.Claim, at claim.Position, create state.CreateHost) (after *state.State, from *history.Point, err error) {
	err = m.Read(ctx, c, at, func(point *history.Point, dir string) error {
		from = point
		after, err = m.createWithData(ctx, create, dir, point.Owners(), originOf(point, causeCopy))
		return err
	})
	return after, from, err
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
			Root: dir, Work: filepath.Join(work, "replica"), Build: from.meta.Build, Owners: owners,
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
