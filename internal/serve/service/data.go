package service

import (
	"context"
	"io"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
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

// Points implements api.Backend.
func (s *Service) Points(ctx context.Context, name, incarnation string, limit int) (wire.PointList, error) {
	c, _, err := s.findStored(ctx, name, incarnation)
	if err != nil {
		return wire.PointList{}, err
	}
	points, err := s.Data.Points(ctx, c)
	if limit > 0 {
		points = points[:min(limit, len(points))]
	}
	list := wire.PointList{Points: make([]wire.Point, len(points))}
	for i, point := range points {
		list.Points[i] = pointView(point)
	}
	return list, err
}

func pointView(p history.Listed) wire.Point {
	return wire.Point{ID: p.String(), Epoch: p.Epoch, Time: p.Time.UTC(), Cause: p.Cause}
}

// choose finds the point that a user names. With no choice it returns the zero
// position, which leaves it to the reader to find, and to vouch for, the newest.
func (s *Service) choose(ctx context.Context, c *claim.Claim, choice wire.PointChoice) (history.Listed, error) {
	var wanted claim.Position
	var err error
	switch {
	case choice.Point == "" && choice.At == nil:
		return history.Listed{}, nil
	case choice.Point != "" && choice.At != nil:
		return history.Listed{}, fault.New(fault.Invalid, "choose a point by its id or by a time, not both")
	case choice.Point != "":
		wanted, err = claim.ParsePosition(choice.Point)
		if err != nil {
			return history.Listed{}, err
		}
	}
	points, err := s.Data.Points(ctx, c)
	if err != nil {
		return history.Listed{}, err
	}
	found := slices.IndexFunc(points, func(p history.Listed) bool {
		return p.Position == wanted || choice.At != nil && !p.Time.After(*choice.At)
	})
	switch {
	case found >= 0:
		return points[found], nil
	case choice.At != nil:
		return history.Listed{}, fault.New(fault.NotFound, "%s has no point at or before %s; see: torpor host points %[1]s", c.Name, choice.At.Format(time.RFC3339))
	}
	return history.Listed{}, fault.New(fault.NotFound, "%s has no point %s; see: torpor host points %[1]s", c.Name, wanted)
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
