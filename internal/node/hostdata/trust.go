package hostdata

import (
	"context"
	"errors"
	"math"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/trust"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
)

// chooseCopy answers the questions of trust.Wake, and carries out a verdict to
// set the folder aside. It returns the local copy if that is trusted, and
// whether the store must be repaired from it.
func (d *Data) chooseCopy(ctx context.Context) (local *replica.Replica, repair bool, err error) {
	source, err := d.source()
	facts := trust.Wake{Recorded: d.record.Sequence != 0, Local: d.record.Position, Source: source, Rebooted: d.record.Boot != d.cfg.Boot}
	for err == nil {
		switch step, why := facts.Next(); step {
		case trust.WakeFindLive:
			var live claim.Position
			live, err = d.liveAfter(ctx, facts.Local.Epoch)
			facts.Live, err = trust.Known(live), coded(err)
		case trust.WakeReadNewest:
			_, facts.Newest, err = d.readNewest(ctx, facts.Local)
		case trust.WakeCheckMarker:
			err = coded(d.guard(ctx))
			facts.Unfenced = err == nil
		case trust.WakeFindLater:
			var later bool
			later, err = d.wentPast(ctx, facts.Local)
			facts.Later, err = trust.Known(later), coded(err)
		case trust.WakeOpenCopy:
			local, facts.Opened, err = d.openCopy(facts.Local)
		case trust.WakeFetch:
			return nil, false, nil
		case trust.WakeSetAside:
			return nil, false, d.setAside(ctx, why)
		case trust.WakeResume:
			return local, false, nil
		case trust.WakeRepair:
			return local, true, nil
		}
	}
	return nil, false, err
}

// openCopy resumes the folder's replica. A changed folder is an answer, and no error.
func (d *Data) openCopy(at claim.Position) (*replica.Replica, trust.Answer[trust.Opened], error) {
	opened := trust.Opened{StoreDamaged: d.damageOf(d.ref, at.Epoch) != nil}
	local, err := replica.Resume(d.options(), at)
	if errors.Is(err, replica.ErrChanged) {
		opened.Changed, err = err.Error(), nil
	}
	opened.FirstFormat = local != nil && local.FirstFormat()
	return local, trust.Known(opened), err
}

// readNewest loads the newest point of floor's epoch. Damage is an answer, and no error.
func (d *Data) readNewest(ctx context.Context, floor claim.Position) (*history.Point, trust.Answer[trust.Stored], error) {
	point, err := d.history.Newest(ctx, floor)
	switch {
	case errors.Is(err, history.ErrDamaged):
		return nil, trust.Known(trust.Stored{Damaged: true}), nil
	case err != nil:
		return nil, trust.Answer[trust.Stored]{}, coded(err)
	}
	return point, trust.Known(trust.Stored{At: point.Position}), nil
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

// points lists the restorable points. It ignores a corrupt live record, which leaves the list complete.
func (d *Data) points(ctx context.Context, upTo uint64) ([]history.Listed, error) {
	points, err := d.history.Points(ctx, upTo)
	if errors.Is(err, history.ErrDamaged) {
		err = nil
	}
	return points, err
}

// liveAfter returns the newest point of the highest epoch that has been live.
// If nothing was uploaded after epoch, it spares the listing and returns zero.
func (d *Data) liveAfter(ctx context.Context, epoch uint64) (claim.Position, error) {
	if last, err := d.lastStoredEpoch(ctx); err != nil || last <= epoch {
		return claim.Position{}, err
	}
	points, err := d.points(ctx, math.MaxUint64)
	if len(points) == 0 {
		return claim.Position{}, err
	}
	return points[0].Position, err
}

// lastStoredEpoch returns the highest epoch that anything was uploaded under, which is at least the source.
// It asks once, because Raft knows of every number that is taken afterwards.
func (d *Data) lastStoredEpoch(ctx context.Context) (uint64, error) {
	if d.lastStored == nil {
		source, err := d.source()
		if err != nil {
			return 0, err
		}
		last, err := d.history.LastEpochFrom(ctx, source.Epoch)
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
