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
			point, err = h.load(ctx, epoch, chain)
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
	epochs, err := h.epochs(ctx)
	if err != nil {
		return nil, err
	}
	var list []Listed
	var damage error
	for _, epoch := range epochs {
		if epoch > source {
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
		s, err := h.survey(ctx, epoch)
		if err != nil {
			return nil, err
		}
		for _, o := range slices.Backward(s.points()) {
			list = append(list, Listed{Position: claim.Position{Epoch: epoch, Round: o.round}, Time: o.time(), Cause: cause})
		}
	}
	return list, damage
}
