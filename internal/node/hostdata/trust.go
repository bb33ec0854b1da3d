package hostdata

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/storage/history"
)

// checkAfterReboot compares a cleanly stopped folder with the store, since the
// disk may be an old snapshot of itself. It says why the folder is out of date,
// or else whether the store lacks some of it.
func (d *Data) checkAfterReboot(ctx context.Context, local claim.Position) (outdated string, storeBehind bool, err error) {
	switch live, err := d.liveSource(ctx, local); {
	case err != nil:
		return "", false, err
	case live != local:
		return fmt.Sprintf("it is at point %s, and the store has %s", local, live), false, nil
	}
	switch newest, err := d.history.Newest(ctx, local); {
	case errors.Is(err, history.ErrDamaged):
	case err != nil:
		return "", false, err
	case newest.Round > local.Round:
		return fmt.Sprintf("it is at point %s, and the store has %s", local, newest.Position), false, nil
	default:
		return "", false, nil
	}
	// A store that is only unmounted lacks everything too, and may come back with newer data.
	if err := d.guard(ctx); err != nil {
		return "", false, err
	}
	if past, err := d.wentPast(ctx, local); err != nil || past {
		return fmt.Sprintf("it is at point %s, and the store shows that the host went further", local), false, err
	}
	return "", true, nil
}

// wentPast reports whether a damaged epoch has any trace of a later round.
func (d *Data) wentPast(ctx context.Context, local claim.Position) (bool, error) {
	switch _, err := d.history.Load(ctx, claim.Position{Epoch: local.Epoch, Round: local.Round + 1}); {
	case err == nil, errors.Is(err, history.ErrDamaged):
		return true, nil
	case fault.CodeOf(err) != fault.NotFound:
		return false, err
	}
	// The next round may have expired in favour of a later base.
	points, err := d.points(ctx, local.Epoch)
	return slices.ContainsFunc(points, func(p history.Listed) bool { return p.Epoch == local.Epoch && p.Round > local.Round }), err
}

// points passes over a corrupt live record, which leaves the list whole.
func (d *Data) points(ctx context.Context, upTo uint64) ([]history.Listed, error) {
	points, err := d.history.Points(ctx, upTo)
	if errors.Is(err, history.ErrDamaged) {
		err = nil
	}
	return points, err
}

// liveSource returns source, unless a later epoch has been live. That happens
// when Raft's own disk went back in time, as a single node's does with its hosts'.
func (d *Data) liveSource(ctx context.Context, source claim.Position) (claim.Position, error) {
	if last, err := d.lastStoredEpoch(ctx); err != nil || last <= source.Epoch {
		return source, err
	}
	points, err := d.points(ctx, math.MaxUint64)
	if len(points) > 0 && points[0].Epoch > source.Epoch {
		source = points[0].Position
	}
	return source, err
}

// lastStoredEpoch returns the highest epoch that anything was uploaded under.
// It asks once, because Raft knows of every number that is taken afterwards.
func (d *Data) lastStoredEpoch(ctx context.Context) (uint64, error) {
	if d.lastStored == nil {
		last, err := d.history.LastEpoch(ctx)
		if err != nil {
			return 0, err
		}
		d.lastStored = &last
	}
	return *d.lastStored, nil
}

// lastReadable returns the newest point of a damaged epoch that still loads, or nil.
func (d *Data) lastReadable(ctx context.Context, epoch uint64) (*history.Point, error) {
	const tries = 8
	points, err := d.points(ctx, epoch)
	for _, listed := range points[:min(len(points), tries)] {
		if listed.Epoch != epoch {
			break
		}
		point, err := d.history.Load(ctx, listed.Position)
		if !errors.Is(err, history.ErrDamaged) && fault.CodeOf(err) != fault.NotFound {
			return point, err
		}
	}
	return nil, err
}
