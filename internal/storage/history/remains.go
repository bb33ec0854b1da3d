package history

import (
	"cmp"
	"context"
	"slices"
)

// stretch is the part of a pack from one file's first byte in use to its last.
// A place in a pack is the piece's number times maxPiece, plus the offset in the piece.
type stretch struct {
	from, to int64
	// endsPack is set if nothing follows it in the pack.
	endsPack bool
}

func stretchOf(e extent[*piece]) stretch {
	p := e.source
	from := int64(p.number)*maxPiece + e.skip
	if e.skip+e.length < p.size {
		return stretch{from: from, to: from + e.length}
	}
	return stretch{from: from, to: int64(p.number+1) * maxPiece, endsPack: p.at+p.stored == p.in.size}
}

// packsWithRemains returns the keys of the point's packs that may contain something of a file that it lacks.
//
// A file's content lies in a pack in one run. So unused bytes between two extents
// of one file are that file's overwritten blocks, and any others may be a deleted file's.
func packsWithRemains(point *Point) map[string]bool {
	stretches := map[string][]stretch{}
	for _, it := range point.items {
		ofFile := map[string]stretch{}
		for _, e := range it.content.merged() {
			if !e.source.in.isPack {
				continue
			}
			s := stretchOf(e)
			if other, found := ofFile[e.source.in.key]; found {
				s = stretch{from: min(s.from, other.from), to: max(s.to, other.to), endsPack: s.endsPack || other.endsPack}
			}
			ofFile[e.source.in.key] = s
		}
		for key, s := range ofFile {
			stretches[key] = append(stretches[key], s)
		}
	}
	keys := map[string]bool{}
	for key, inPack := range stretches {
		if !coverPack(inPack) {
			keys[key] = true
		}
	}
	return keys
}

func coverPack(stretches []stretch) bool {
	slices.SortFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.from, b.from) })
	var reached int64
	for _, s := range stretches {
		if s.from > reached {
			return false
		}
		if s.endsPack {
			return true
		}
		reached = max(reached, s.to)
	}
	return false
}

// overduePacks returns the packs with remains that even the oldest retained point does without.
// Waiting for that point means that a pack is rewritten for remains at most once in a retention.
func (t *tidying) overduePacks(ctx context.Context, source retention) (map[string]bool, error) {
	r := t.oldestRetained(source)
	var point *Point
	chain, err := r.chain(r.oldest())
	if err == nil {
		point, err = t.load(ctx, chain)
	}
	if r.epoch != source.epoch && err != nil {
		// An earlier epoch's damage is not the source's.
		return nil, ignoreDamage(err)
	}
	if err != nil || point.format == 1 {
		return nil, err
	}
	return packsWithRemains(point), nil
}

// oldestRetained returns the lowest live epoch that has a point within the retention, or else the source.
// A new epoch's own points are all young, while the epochs before it still keep the packs that it shares.
func (t *tidying) oldestRetained(source retention) retention {
	for _, s := range slices.Backward(t.newestFirst()) {
		r := retention{survey: s, Policy: t.Policy}
		isRetained := func(o *object) bool { return r.within(o, r.Retention) }
		if s.epoch < t.Source && s.live && slices.ContainsFunc(s.points(), isRetained) {
			return r
		}
	}
	return source
}
