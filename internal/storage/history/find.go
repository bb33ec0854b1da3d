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
//
// A new epoch may share the pieces of this point, and of no other. The last holder
// deletes an object only after it has sealed a base that does without it, and
// such a delete may land at any later time. So load the point after that holder's
// fence marker or evidence, with the history pinned until the new epoch is the source.
func (h *History) Newest(ctx context.Context, floor claim.Position) (*Point, error) {
	return h.newest(ctx, floor, nil)
}

func (h *History) newest(ctx context.Context, floor claim.Position, cache indexCache) (*Point, error) {
	point, err := h.find(ctx, floor.Epoch, h.surveyNewest, cache, func(s *survey) ([]*object, error) {
		return s.chain(max(s.newest(), floor.Round))
	})
	if err == nil {
		point.shareable = point.format == formatVersion
	}
	return point, err
}

// surveyNewest lists only the rounds after the highest base, so that its cost does not grow with the rounds
// that are kept. The newest round is never deleted, so a Tidy between the two listings shows as a gap.
// A round that is written during the listing may show as one too. So only the full survey is believed about a gap.
func (h *History) surveyNewest(ctx context.Context, epoch uint64) (*survey, error) {
	s := h.newSurvey(epoch)
	if err := h.listInto(ctx, s, basesFolder); err != nil {
		return nil, err
	}
	after := fmt.Sprintf("%s%s%016x", s.prefix, roundsFolder, roundOfLast(s.bases))
	for listed, err := range h.repo.store.List(ctx, s.prefix+roundsFolder, after) {
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", s.prefix+roundsFolder, err)
		}
		s.add(h, listed)
	}
	_, gap := s.chain(s.newest())
	if gap != nil && s.newest() > 0 {
		return h.survey(ctx, epoch)
	}
	return s, nil
}

// Parent is Newest for a new epoch whose content is not read from the store. It also
// looks for every object of the point, and returns nil if the point is damaged or in format 1.
func (h *History) Parent(ctx context.Context, source claim.Position) (*Point, error) {
	point, err := h.Newest(ctx, source)
	if err != nil || !point.shareable {
		return nil, ignoreDamage(err)
	}
	all, err := h.takeInventory(ctx)
	if err != nil || all.listed.containAll(point.objects()) != nil {
		return nil, err
	}
	return point, nil
}

// Load returns one point, or fault.NotFound if it is not kept.
func (h *History) Load(ctx context.Context, point claim.Position) (*Point, error) {
	return h.find(ctx, point.Epoch, h.survey, nil, func(s *survey) ([]*object, error) {
		chain, err := s.chain(point.Round)
		// Rounds expire only below a base. Above the last one, a gap is damage.
		expired := point.Round < roundOfLast(s.bases) || point.Round == 0
		if err != nil && (expired || point.Round > s.newest()) {
			return nil, fault.New(fault.NotFound, "point %s is not kept; see: torpor host points", point)
		}
		return chain, err
	})
}

type surveyor func(ctx context.Context, epoch uint64) (*survey, error)

// find believes in damage only when it meets the same twice running, because
// another node's Tidy can remove an object between a listing and a read.
func (h *History) find(ctx context.Context, epoch uint64, list surveyor, cache indexCache, choose func(*survey) ([]*object, error)) (*Point, error) {
	var previous string
	for range 5 {
		s, err := list(ctx, epoch)
		if err != nil {
			return nil, err
		}
		var point *Point
		chain, err := choose(s)
		if err == nil {
			point, err = h.loadCached(ctx, chain, cache)
		}
		if !errors.Is(err, ErrDamaged) || err.Error() == previous {
			return point, err
		}
		previous = err.Error()
	}
	return nil, fmt.Errorf("%s keeps changing while it is read", h.epochPrefix(epoch))
}

// Listed is a restorable point.
type Listed struct {
	claim.Position
	Time time.Time
	// Cause says why the point's epoch began, and Began when. Both are zero until the epoch is live.
	Cause string
	Began time.Time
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
		var origin Live
		switch live, err := h.readLive(ctx, epoch); {
		case errors.Is(err, ErrDamaged):
			damage = err
		case err != nil:
			return nil, err
		case live != nil:
			origin = *live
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
			list = append(list, Listed{Position: claim.Position{Epoch: epoch, Round: o.round}, Time: o.time(), Cause: origin.Cause, Began: origin.Time})
		}
	}
	return list, damage
}
