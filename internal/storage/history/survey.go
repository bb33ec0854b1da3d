package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"

	"torpor/internal/storage/store"
)

// survey is what the listings of an epoch say. Its lists are in round order.
type survey struct {
	epoch  uint64
	prefix string
	rounds []*object
	// bases contains the base that counts at each round: the last sealed attempt.
	bases []*object
	// written contains every base object, and seals every seal, under its base's key.
	written, seals []*object
	packs          []*object
	// live is set if the epoch has a live record.
	live bool
}

func (h *History) newSurvey(epoch uint64) *survey {
	return &survey{epoch: epoch, prefix: h.epochPrefix(epoch)}
}

// add takes in one object of a listing, which comes in key order.
func (s *survey) add(h *History, listed store.Object) {
	key, isSeal := strings.CutSuffix(listed.Key, sealSuffix)
	o := h.parseObject(key, listed.Size)
	switch {
	case listed.Key == s.prefix+liveName:
		s.live = true
	case o == nil, isSeal && !o.isBase():
	case o.isPack:
		s.packs = append(s.packs, o)
	case !o.isBase():
		s.rounds = append(s.rounds, o)
	case !isSeal:
		s.written = append(s.written, o)
	default:
		s.seals = append(s.seals, o)
		// A seal sorts directly after its base.
		if last := len(s.written) - 1; last >= 0 && s.written[last].key == key {
			s.adopt(s.written[last])
		}
	}
}

// survey lists the rounds before the bases. A round is deleted only after a
// base has replaced it, so in this order a concurrent Tidy cannot hide both.
// It leaves out the packs and the live record.
func (h *History) survey(ctx context.Context, epoch uint64) (*survey, error) {
	s := h.newSurvey(epoch)
	if err := h.listInto(ctx, s, roundsFolder); err != nil {
		return nil, err
	}
	if n := len(s.rounds); n > 0 && s.rounds[n-1].round-s.rounds[0].round >= uint64(n) {
		// A listing may show a round that was written meanwhile and miss the one
		// before it. The next listing has all the rounds up to that one.
		last := s.rounds[n-1].round
		s.rounds = nil
		if err := h.listInto(ctx, s, roundsFolder); err != nil {
			return nil, err
		}
		s.rounds = upTo(s.rounds, last)
	}
	return s, h.listInto(ctx, s, basesFolder)
}

func (h *History) listInto(ctx context.Context, s *survey, folder string) error {
	for listed, err := range h.repo.store.List(ctx, s.prefix+folder, "") {
		if err != nil {
			return fmt.Errorf("list %s: %w", s.prefix+folder, err)
		}
		s.add(h, listed)
	}
	return nil
}

// adopt notes a sealed base.
func (s *survey) adopt(base *object) {
	if other := at(s.bases, base.round); other == nil {
		s.bases = insert(s.bases, base)
	} else if base.compare(other) > 0 {
		s.bases[len(upTo(s.bases, base.round))-1] = base
	}
}

func insert(objects []*object, o *object) []*object {
	return slices.Insert(objects, len(upTo(objects, o.round)), o)
}

// upTo returns the objects of the given round and earlier ones.
func upTo(objects []*object, round uint64) []*object {
	return objects[:sort.Search(len(objects), func(i int) bool { return objects[i].round > round })]
}

// roundOfLast returns zero for an empty list.
func roundOfLast(objects []*object) uint64 {
	if len(objects) == 0 {
		return 0
	}
	return objects[len(objects)-1].round
}

func at(objects []*object, round uint64) *object {
	objects = upTo(objects, round)
	if len(objects) > 0 && roundOfLast(objects) == round {
		return objects[len(objects)-1]
	}
	return nil
}

// newest returns the highest round that is known to have existed. Half a base
// proves that as well as a whole one does.
func (s *survey) newest() uint64 {
	return max(roundOfLast(s.rounds), roundOfLast(s.written), roundOfLast(s.seals))
}

// chain returns the objects that make up a point: the nearest base, if there is
// one, and every round after it.
func (s *survey) chain(round uint64) ([]*object, error) {
	bases := upTo(s.bases, round)
	chain := slices.Clone(bases[max(0, len(bases)-1):])
	reached := roundOfLast(bases)
	for _, o := range upTo(s.rounds, round)[len(upTo(s.rounds, reached)):] {
		if o.round == reached {
			return nil, damaged(o.key, "another object claims to be the same round")
		}
		if o.round != reached+1 {
			break
		}
		chain, reached = append(chain, o), o.round
	}
	if reached < round || round == 0 {
		return nil, s.missing(reached + 1)
	}
	return chain, nil
}

func (s *survey) missing(round uint64) error {
	return damaged(fmt.Sprintf("%s%s%016x-*", s.prefix, roundsFolder, round),
		"round %d is missing, and no base replaces it", round)
}

// points returns an object for each round that has a whole chain.
func (s *survey) points() []*object {
	all := slices.Concat(s.bases, s.rounds)
	slices.SortStableFunc(all, func(a, b *object) int { return cmp.Compare(a.round, b.round) })
	var points []*object
	for _, o := range all {
		if o.isBase() || o.round == roundOfLast(points)+1 {
			points = append(points, o)
		}
	}
	return points
}
