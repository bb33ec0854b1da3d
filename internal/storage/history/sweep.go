package history

import (
	"context"
	"errors"
	"slices"
)

// garbage is what an epoch no longer needs for itself. Another epoch may still refer to some of it.
type garbage struct {
	survey *survey
	// ended is set if the epoch goes whole.
	ended                       bool
	rounds, bases, seals, packs []*object
	// kept has the manifests that stay: bases, and the first round.
	kept []*object
}

func (g garbage) empty() bool {
	hasLiveRecord := g.ended && g.survey.live
	return !hasLiveRecord && len(g.rounds)+len(g.bases)+len(g.seals)+len(g.packs) == 0
}

// keepAll is the garbage of an epoch that is left as it is.
func keepAll(s *survey) garbage {
	return garbage{survey: s, kept: slices.Concat(s.firstManifest(), s.written)}
}

// firstManifest returns the first round, unless a base stands in for it. A
// sleeper keeps that round for ever, but need not keep what the round shared.
func (s *survey) firstManifest() []*object {
	if at(s.bases, 1) != nil {
		return nil
	}
	return slices.Clone(upTo(s.rounds, 1))
}

// dropAll is the garbage of an epoch that has ended.
func dropAll(s *survey) garbage {
	return garbage{survey: s, ended: true, rounds: slices.Clone(s.rounds), bases: s.written, seals: s.seals, packs: slices.Clone(s.packs)}
}

// expired is the garbage of an epoch that is thinned.
func expired(r retention) garbage {
	last, stays := r.lastExpiredRound(), r.baseFilter()
	g := garbage{survey: r.survey, rounds: slices.Clone(upTo(r.rounds, last))}
	if last == 0 {
		g.kept = r.firstManifest()
	}
	attempts := map[string]bool{}
	for _, o := range r.written {
		if stays(o) {
			g.kept, attempts[o.attempt] = append(g.kept, o), true
		} else {
			g.bases = append(g.bases, o)
		}
	}
	g.seals = slices.DeleteFunc(slices.Clone(r.seals), stays)
	for _, pack := range r.packs {
		// Later packs may belong to a round or a base that is still on its way.
		unowned := pack.round <= last
		if pack.attempt != byWriter {
			unowned = !attempts[pack.attempt] && len(r.bases) > 0 && pack.compare(r.bases[len(r.bases)-1]) < 0
		}
		if unowned {
			g.packs = append(g.packs, pack)
		}
	}
	return g
}

// spareWhatIsUsed takes out of the garbage every object that a kept manifest of any epoch refers to.
func (t *tidying) spareWhatIsUsed(ctx context.Context) error {
	if !t.hasGarbage() {
		return nil
	}
	used := map[string]*object{}
	for i, g := range t.garbage {
		err := t.markUsed(ctx, g.kept, used)
		if errors.Is(err, ErrDamaged) && g.survey.epoch != t.Source {
			if g.survey.epoch < t.Source {
				t.damage = err
			}
			t.garbage[i] = keepAll(g.survey)
			err = ignoreDamage(t.markUsed(ctx, t.garbage[i].kept, used))
		}
		if err != nil {
			return err
		}
	}
	// A round that stays for its data may still be listed as a point, so what it refers to
	// stays with it. References lead only to earlier epochs, so one pass finds them all.
	isUsed := func(o *object) bool { return used[o.key] != nil }
	for i, g := range t.garbage {
		shared := slices.DeleteFunc(slices.Clone(g.survey.rounds), func(o *object) bool { return !isUsed(o) })
		if err := ignoreDamage(t.markUsed(ctx, shared, used)); err != nil {
			return err
		}
		t.garbage[i].rounds = slices.DeleteFunc(g.rounds, isUsed)
		t.garbage[i].packs = slices.DeleteFunc(g.packs, isUsed)
	}
	return nil
}

func ignoreDamage(err error) error {
	if errors.Is(err, ErrDamaged) {
		return nil
	}
	return err
}

func (t *tidying) hasGarbage() bool {
	return slices.ContainsFunc(t.garbage, func(g garbage) bool { return !g.empty() })
}

// markUsed reads the heads of manifests, also past one that is damaged. A base
// without a seal keeps its objects, since the seal may yet land, but its faults are not damage.
func (t *tidying) markUsed(ctx context.Context, manifests []*object, used map[string]*object) (damage error) {
	heads := runAhead(ctx, len(manifests), func(int) int64 { return firstRead },
		func(ctx context.Context, i int) (*envelope, error) {
			e := &envelope{object: manifests[i]}
			return e, t.readHead(ctx, e)
		})
	defer heads.stop()
	for _, o := range manifests {
		e, err := heads.next()
		if err == nil {
			for _, named := range e.objects {
				used[named.key] = named
			}
			err = t.listed.containAll(e.objects)
		}
		counts := !o.isBase() || at(t.surveys[o.epoch].bases, o.round) == o
		switch {
		case ignoreDamage(err) != nil:
			return err
		case err != nil && counts:
			damage = err
		}
	}
	return damage
}

// sweep deletes the garbage. Whatever names an object goes before that object,
// so what an interruption leaves is still restorable, or is not taken for a point.
func (t *tidying) sweep(ctx context.Context, d *deleter) error {
	var groups [][]string
	// Oldest first, and one at a time: an epoch's end is counted from its successor's record.
	for _, g := range slices.Backward(t.garbage) {
		if g.ended && g.survey.live {
			groups = append(groups, []string{g.survey.prefix + liveName})
		}
	}
	var bases, packs []string
	for _, g := range t.garbage {
		// A first round names rounds of earlier epochs, so each epoch's rounds are a group, newest first.
		var rounds []string
		for _, o := range slices.Backward(g.rounds) {
			rounds = append(rounds, o.key)
		}
		groups = append(groups, rounds)
		for _, o := range g.bases {
			bases = append(bases, o.key)
		}
		for _, o := range g.seals {
			bases = append(bases, o.key+sealSuffix)
		}
		for _, o := range g.packs {
			packs = append(packs, o.key)
		}
	}
	return d.delete(ctx, append(groups, bases, packs)...)
}
