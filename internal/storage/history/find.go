package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// Newest returns the newest point of floor's epoch, live or not. It is
// ErrDamaged if there is none, if it is below floor, or if a round is missing
// before a later one: it never falls back to older data.
func (h *History) Newest(ctx context.Context, floor claim.Position) (*Point, error) {
	return h.find(ctx, floor.Epoch, func(s *survey) ([]*object, error) {
		return s.chain(max(s.newest(), floor.Round))
	})
}

// Parent returns the point whose pieces a new epoch may share, or nil if there is none that is sound.
//
// That is only ever the source's newest point, on its highest sealed base. The
// last holder deletes an object only after it has sealed a base that does
// without it, and such a delete may land at any later time. Pin the history
// before this call, and until the new epoch is the source.
func (h *History) Parent(ctx context.Context, source claim.Position) (*Point, error) {
	point, err := h.Newest(ctx, source)
	if err != nil {
		return nil, ignoreDamage(err)
	}
	if point.format == 1 {
		return nil, nil
	}
	all, err := h.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	point.shareable = all.listed.containAll(point.objects()) == nil
	if !point.shareable {
		return nil, nil
	}
	return point, nil
}

// Load returns one point, or fault.NotFound if it is not kept.
func (h *History) Load(ctx context.Context, point claim.Position) (*Point, error) {
	return h.find(ctx, point.Epoch, func(s *survey) ([]*object, error) {
		chain, err := s.chain(point.Round)
		// Rounds expire only below a base. Above the last one, a gap is damage.
		expired := point.Round < roundOfLast(s.bases) || point.Round == 0
		if err != nil && (expired || point.Round > s.newest()) {
			return nil, fault.New(fault.NotFound, "point %s is not kept; see: torpor host points", point)
		}
		return chain, err
	})
}

// find believes in damage only when it meets the same twice running, because
// another node's Tidy can remove an object between a listing and a read.
func (h *History) find(ctx context.Context, epoch uint64, choose func(*survey) ([]*object, error)) (*Point, error) {
	var previous string
	for range 5 {
		s, err := h.survey(ctx, epoch)
		if err != nil {
			return nil, err
		}
		var point *Point
		chain, err := choose(s)
		if err == nil {
			point, err = h.load(ctx, chain)
		}
		if !errors.Is(err, ErrDamaged) || err.Error() == previous {
			return point, err
		}
		previous = err.Error()
	}
	return nil, fmt.Errorf("%s keeps changing while it is read", h.epochPrefix(epoch))
}

// Listed is a restorable point. Its Cause is that of its epoch.
type Listed struct {
	claim.Position
	Time  time.Time
	Cause string
}

// Points returns the points of the source epoch and of the live epochs below
// it, newest first by epoch and round. With ErrDamaged, which here means a
// corrupt live record, the list is still whole.
func (h *History) Points(ctx context.Context, source uint64) ([]Listed, error) {
	all, err := h.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	var list []Listed
	var damage error
	for _, s := range all.newestFirst() {
		epoch := s.epoch
		if epoch > source || epoch != source && !s.live {
			continue
		}
		var cause string
		switch live, err := h.readLive(ctx, epoch); {
		case errors.Is(err, ErrDamaged):
			damage = err
		case err != nil:
			return nil, err
		case live != nil:
			cause = live.Cause
		case epoch != source:
			continue
		}
		if epoch == source {
			// The source may be written and tidied meanwhile, which one listing does not allow for.
			s, err = h.survey(ctx, epoch)
			if err != nil {
				return nil, err
			}
		}
		for _, o := range slices.Backward(s.points()) {
			list = append(list, Listed{Position: claim.Position{Epoch: epoch, Round: o.round}, Time: o.time(), Cause: cause})
		}
	}
	return list, damage
}
