package history

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"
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
}

// survey lists the rounds before the bases. A round is deleted only after a
// base has replaced it, so in this order a concurrent Tidy cannot hide both.
func (h *History) survey(ctx context.Context, epoch uint64) (*survey, error) {
	s := &survey{epoch: epoch, prefix: h.epochPrefix(epoch)}
	var err error
	s.rounds, err = h.list(ctx, s.prefix+roundsFolder, roundName)
	if err != nil {
		return nil, err
	}
	if n := len(s.rounds); n > 0 && s.rounds[n-1].round-s.rounds[0].round >= uint64(n) {
		// A listing may show a round that was written meanwhile and miss the one
		// before it. The next listing has all the rounds up to that one.
		last := s.rounds[n-1].round
		s.rounds, err = h.list(ctx, s.prefix+roundsFolder, roundName)
		if err != nil {
			return nil, err
		}
		s.rounds = upTo(s.rounds, last)
	}

	sealed := map[string]bool{}
	for listed, err := range h.repo.store.List(ctx, s.prefix+basesFolder, "") {
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", s.prefix+basesFolder, err)
		}
		key, isSeal := strings.CutSuffix(listed.Key, sealSuffix)
		if o := parseKey(baseName, key, listed.Size); o != nil && isSeal {
			s.seals, sealed[key] = append(s.seals, o), true
		} else if o != nil {
			s.written = append(s.written, o)
		}
	}
	for _, base := range s.written {
		if sealed[base.key] {
			s.adopt(base)
		}
	}
	return s, nil
}

// list returns the objects of a folder whose names have the pattern.
func (h *History) list(ctx context.Context, folder string, pattern *regexp.Regexp) ([]*object, error) {
	var objects []*object
	for listed, err := range h.repo.store.List(ctx, folder, "") {
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", folder, err)
		}
		if o := parseKey(pattern, listed.Key, listed.Size); o != nil {
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// adopt notes a sealed base.
func (s *survey) adopt(base *object) {
	if rival := at(s.bases, base.round); rival == nil {
		s.bases = insert(s.bases, base)
	} else if base.compare(rival) > 0 {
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
