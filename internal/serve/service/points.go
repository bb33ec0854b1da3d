package service

import (
	"context"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/node/hostdata"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/history"
)

// Points implements api.Backend.
func (s *Service) Points(ctx context.Context, name, incarnation string, query wire.PointQuery) (wire.PointList, error) {
	c, deleted, err := s.findStored(ctx, name, incarnation)
	if err != nil {
		return wire.PointList{}, err
	}
	points, err := s.Data.Points(ctx, c)
	if err != nil {
		return wire.PointList{}, err
	}
	first, err := indexOfChoice(c.Name, points, query.PointChoice)
	if err != nil {
		return wire.PointList{}, err
	}
	list := pageOfPoints(points, first, query.Limit)
	if !deleted {
		list.LastRestore = lastRestore(points, time.Now().Add(-s.Cluster.State().Retention(c)))
	}
	return list, nil
}

func pageOfPoints(points []history.Listed, first, limit int) wire.PointList {
	list := wire.PointList{Points: []wire.Point{}, Total: len(points)}
	if len(points) == 0 {
		return list
	}
	if limit == 0 {
		limit = len(points)
	}
	list.Oldest = new(pointView(points[len(points)-1]))
	end := first + min(limit, len(points)-first)
	for _, point := range points[first:end] {
		list.Points = append(list.Points, pointView(point))
	}
	if first > 0 {
		list.Newer = points[max(first-limit, 0)].String()
	}
	if end < len(points) {
		list.Older = points[end].String()
	}
	return list
}

// lastRestore returns nil unless the last restore came after keptSince. What an earlier
// one replaced may have expired, and a still older point would then be taken for it.
func lastRestore(points []history.Listed, keptSince time.Time) *wire.LastRestore {
	// An epoch that has no cause yet may be that of a restore.
	i := slices.IndexFunc(points, func(p history.Listed) bool { return p.Cause == hostdata.CauseRestore || p.Cause == "" })
	if i < 0 || !points[i].Began.After(keptSince) {
		return nil
	}
	replaced, found := lastBefore(points, points[i].Epoch)
	if !found {
		return nil
	}
	return &wire.LastRestore{Time: points[i].Began.UTC(), Replaced: pointView(replaced)}
}

// lastBefore returns the point that was the newest when an epoch began.
func lastBefore(points []history.Listed, epoch uint64) (history.Listed, bool) {
	i := slices.IndexFunc(points, func(p history.Listed) bool { return p.Epoch < epoch })
	if i < 0 {
		return history.Listed{}, false
	}
	return points[i], true
}

func pointView(p history.Listed) wire.Point {
	return wire.Point{ID: p.String(), Epoch: p.Epoch, Time: p.Time.UTC(), Cause: p.Cause}
}

// indexOfChoice is the one rule by which a list, a restore and an export find a point.
// It returns len(points) for a time before every point.
func indexOfChoice(name string, points []history.Listed, choice wire.PointChoice) (int, error) {
	switch {
	case choice.Point != "" && choice.At != nil:
		return 0, fault.New(fault.Invalid, "choose a point by its id or by a time, not both")
	case choice.At != nil:
		if i := slices.IndexFunc(points, func(p history.Listed) bool { return !p.Time.After(*choice.At) }); i >= 0 {
			return i, nil
		}
		return len(points), nil
	case choice.Point == "":
		return 0, nil
	}
	wanted, err := claim.ParsePosition(choice.Point)
	if err != nil {
		return 0, err
	}
	i := slices.IndexFunc(points, func(p history.Listed) bool { return p.Position == wanted })
	if i < 0 {
		return 0, fault.New(fault.NotFound, "%s has no point %s; see: torpor host points %[1]s", name, wanted)
	}
	return i, nil
}

// choose finds the point that a user names. With no choice it returns the zero
// position, which leaves it to the reader to find, and to vouch for, the newest.
func (s *Service) choose(ctx context.Context, c *claim.Claim, choice wire.PointChoice) (history.Listed, error) {
	if choice == (wire.PointChoice{}) {
		return history.Listed{}, nil
	}
	points, err := s.Data.Points(ctx, c)
	if err != nil {
		return history.Listed{}, err
	}
	i, err := indexOfChoice(c.Name, points, choice)
	if err != nil {
		return history.Listed{}, err
	}
	if i == len(points) {
		return history.Listed{}, fault.New(fault.NotFound, "%s has no point at or before %s; see: torpor host points %[1]s", c.Name, choice.At.Format(time.RFC3339))
	}
	return points[i], nil
}
