package history

import (
	"context"
	"errors"
	"slices"
)

// garbage lists what an epoch no longer needs, in the order of deletion: a pack
// goes only after everything that names it is known to be gone.
type garbage struct{ rounds, bases, packs []string }

func (g garbage) empty() bool { return len(g.rounds)+len(g.bases)+len(g.packs) == 0 }

// sizes is a listing by key.
type sizes map[string]int64

func sizesOf(objects []*object) sizes {
	listed := make(sizes, len(objects))
	for _, o := range objects {
		listed[o.key] = o.size
	}
	return listed
}

func (listed sizes) containAll(packs []*object) error {
	for _, pack := range packs {
		if size, found := listed[pack.key]; !found {
			return damaged(pack.key, "it is missing")
		} else if size != pack.size {
			return damaged(pack.key, "it has %d bytes instead of %d", size, pack.size)
		}
	}
	return nil
}

func (h *History) findGarbage(ctx context.Context, r retention) (garbage, error) {
	var g garbage
	expired, stays := r.lastExpiredRound(), r.baseFilter()
	// Newest first, so that what an interruption leaves is still restorable.
	for _, o := range slices.Backward(upTo(r.rounds, expired)) {
		g.rounds = append(g.rounds, o.key)
	}
	var kept []*object
	attempts := map[string]bool{}
	for _, o := range r.written {
		if stays(o) {
			kept, attempts[o.attempt] = append(kept, o), true
		} else {
			g.bases = append(g.bases, o.key)
		}
	}
	for _, o := range r.seals {
		if !stays(o) {
			g.bases = append(g.bases, o.key+sealSuffix)
		}
	}

	packs, err := h.list(ctx, r.prefix+packsFolder, packName)
	if err != nil {
		return g, err
	}
	for _, pack := range packs {
		// Later packs may belong to a round or a base that is still on its way.
		unowned := pack.round <= expired
		if pack.attempt != byWriter {
			unowned = !attempts[pack.attempt] && len(r.bases) > 0 && pack.compare(r.bases[len(r.bases)-1]) < 0
		}
		if unowned {
			g.packs = append(g.packs, pack.key)
		}
	}
	if g.empty() {
		return g, nil
	}
	used, err := h.packsInUse(ctx, r.survey, kept, sizesOf(packs))
	g.packs = slices.DeleteFunc(g.packs, func(key string) bool { return used[key] })
	return g, err
}

// packsInUse reads the heads of the bases that stay. One without a seal contains
// on to its packs, since the seal may yet land, but its faults are not damage.
func (h *History) packsInUse(ctx context.Context, s *survey, bases []*object, listed sizes) (map[string]bool, error) {
	heads := runAhead(ctx, len(bases), func(int) int64 { return firstRead },
		func(ctx context.Context, i int) (*envelope, error) {
			e := &envelope{object: bases[i]}
			return e, h.readHead(ctx, s.epoch, e)
		})
	defer heads.stop()
	used := map[string]bool{}
	for _, base := range bases {
		e, err := heads.next()
		if err == nil {
			for _, pack := range e.packs {
				used[pack.key] = true
			}
			err = listed.containAll(e.packs)
		}
		if err != nil && (at(s.bases, base.round) == base || !errors.Is(err, ErrDamaged)) {
			return nil, err
		}
	}
	return used, nil
}
