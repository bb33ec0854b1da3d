package service

import (
	"context"
	"io"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/machine/datafolder"
	"torpor/internal/machine/hostdir"
	"torpor/internal/node/hostdata"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/history"
)

// Evict implements api.Backend.
func (s *Service) Evict(ctx context.Context, name string, detach bool) (wire.Host, error) {
	c, err := s.find(ctx, name)
	if err == nil {
		err = s.Local.Evict(ctx, c, false, detach)
	}
	if err != nil {
		return wire.Host{}, err
	}
	return s.view(ctx, c), nil
}

// Export implements api.Backend.
func (s *Service) Export(ctx context.Context, name, incarnation string, choice wire.PointChoice, begin func(wire.Point, int64) io.Writer) error {
	c, _, err := s.findStored(ctx, name, incarnation)
	if err != nil {
		return err
	}
	chosen, err := s.choose(ctx, c, choice)
	if err != nil {
		return err
	}
	return s.Data.Export(ctx, c, chosen.Position, func(point *history.Point, dir string, owners hostdir.Owners) error {
		size, err := datafolder.Measure(dir)
		if err != nil {
			return err
		}
		chosen.Position, chosen.Time = point.Position, point.Time
		return datafolder.PackOwned(begin(pointView(chosen), size), dir, owners)
	})
}

// Import implements api.Backend.
func (s *Service) Import(ctx context.Context, req wire.CreateHost, key string, archive io.Reader) (wire.Host, error) {
	create, exists, err := s.planCreate(ctx, req, key)
	if err != nil {
		return wire.Host{}, err
	}
	if !exists {
		_, err = s.Data.Import(ctx, create, archive)
		if err != nil {
			return wire.Host{}, err
		}
	}
	return s.created(ctx, create.Host.Name)
}

// planCreate tries a create on this node's copy of the state, so that a
// refusal comes before a long upload. It reports a repeat of an earlier call.
func (s *Service) planCreate(ctx context.Context, req wire.CreateHost, key string) (create state.CreateHost, exists bool, err error) {
	create, err = s.createCommand(ctx, req, key)
	if err != nil {
		return create, false, err
	}
	_, changes, err := s.Cluster.State().Apply(0, time.Now(), create)
	return create, len(changes.Hosts) == 0, err
}

// Verify implements api.Backend.
func (s *Service) Verify(ctx context.Context, name string) (wire.Verification, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Verification{}, err
	}
	result := wire.Verification{Host: c.Name}
	if c.Source.Epoch > 0 {
		err = s.Data.Read(ctx, c, claim.Position{}, func(point *history.Point, dir string) (err error) {
			result.Point = point.String()
			for entry := range point.Entries() {
				if entry.Kind != history.Folder {
					result.Files++
					result.Bytes += entry.Size
				}
			}
			result.Databases, err = hostdata.CheckDatabases(ctx, dir)
			return err
		})
	}
	result.OK = err == nil
	if err != nil {
		result.Error = err.Error()
	}
	return result, ctx.Err()
}
