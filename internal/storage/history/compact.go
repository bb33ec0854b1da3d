package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

const (
	// Old data is rewritten only along with new data of at least 1/tierRatio
	// of its size. Sizes then fall geometrically, which keeps their number logarithmic.
	tierRatio = 2
	// maxSegments bounds a chain even where the estimates of size are off.
	maxSegments = 32
	// smallPack is the size below which packs are merged in tiers, as segments are.
	smallPack   = 1 << 20
	mergedPiece = 1 << 20
)

// compaction turns a point into a base. It changes the point's items in place.
type compaction struct {
	*Point
	packs   *packer
	overlay *overlay
	// fresh contains every piece that it has packed.
	fresh []stored
}

// writeBase stores a base for the round, reads it back and seals it. Every key
// is new, and the base counts only with its seal, so a write that fails here
// and lands much later can neither replace a good base nor be taken for one.
func (h *History) writeBase(ctx context.Context, s *survey, round uint64) error {
	chain, err := s.chain(round)
	if err != nil {
		return err
	}
	point, err := h.load(ctx, s.epoch, chain)
	if err != nil {
		return err
	}
	packs, err := h.list(ctx, s.prefix+packsFolder, packName)
	if err != nil {
		return err
	}
	attempt := newAttempt(round, slices.Concat(packs, s.written, s.seals))
	c := &compaction{Point: point, packs: h.newPacker(ctx, s.epoch, round, attempt)}
	if err := c.run(ctx); err != nil {
		return err
	}

	x := &index{meta: point.Meta}
	for _, it := range point.items {
		x.changes = append(x.changes, change{Set, it})
	}
	base := &object{round: round, millis: point.Time.UnixMilli(), attempt: attempt}
	base.key = h.baseKey(s.epoch, round, base.millis, attempt)
	data := x.encode(base, nil)
	base.size = int64(len(data))
	if err := h.put(ctx, base.key, data); err != nil {
		return err
	}
	s.written = insert(s.written, base)
	if err := c.verify(ctx, s, base); err != nil {
		return err
	}
	if err := h.put(ctx, base.key+sealSuffix, nil); err != nil {
		return err
	}
	s.seals = insert(s.seals, base)
	s.adopt(base)
	return nil
}

func (c *compaction) run(ctx context.Context) error {
	defer func() {
		c.packs.stop()
		if c.overlay != nil {
			_ = c.overlay.file.Close()
		}
	}()
	for _, it := range c.items {
		if it.kind == Database && len(it.runs) > max(1, it.compacted) {
			if err := c.merge(ctx, it); err != nil {
				return err
			}
		}
	}
	if err := c.repack(ctx); err != nil {
		return err
	}
	if len(c.fresh) > 0 {
		c.packs.flush()
	}
	return c.packs.wait()
}

// repack moves the pieces that lie in round objects, in mostly dead packs, and
// in small packs that the new data rivals.
func (c *compaction) repack(ctx context.Context) error {
	isFresh := map[*object]bool{}
	for _, piece := range c.fresh {
		isFresh[piece.in] = true
	}
	users := map[stored][]*stored{}
	live := map[*object]int64{}
	for _, it := range c.items {
		for piece := range it.pieces {
			if isFresh[piece.in] {
				continue
			}
			if users[*piece] == nil {
				live[piece.in] += int64(piece.Size)
			}
			users[*piece] = append(users[*piece], piece)
		}
	}

	moves, written := map[*object]bool{}, sizeOf(c.fresh)
	for o, size := range live {
		if !packName.MatchString(nameOf(o.key)) || size < o.size/2 {
			moves[o], written = true, written+size
		}
	}
	for _, o := range slices.SortedFunc(maps.Keys(live), func(a, b *object) int { return cmp.Compare(live[a], live[b]) }) {
		if !moves[o] && live[o] < smallPack && live[o] <= tierRatio*written {
			moves[o], written = true, written+live[o]
		}
	}

	pieces := slices.DeleteFunc(slices.Collect(maps.Keys(users)), func(piece stored) bool { return !moves[piece.in] })
	slices.SortFunc(pieces, byLocation)
	from := c.history.fetch(ctx, pieces)
	defer from.stop()
	for _, piece := range pieces {
		data, err := from.next()
		if err != nil {
			return err
		}
		moved, err := c.packs.add(piece.Piece, data)
		if err != nil {
			return err
		}
		c.fresh = append(c.fresh, moved)
		for _, user := range users[piece] {
			*user = moved
		}
	}
	return nil
}

// verify reads back the base and its new packs, and finds its old ones listed.
func (c *compaction) verify(ctx context.Context, s *survey, base *object) error {
	h := c.history
	e := &envelope{object: base}
	if _, err := h.readBody(ctx, s.epoch, e); err != nil {
		return err
	}
	packs, err := h.list(ctx, s.prefix+packsFolder, packName)
	if err != nil {
		return err
	}
	if err := sizesOf(packs).containAll(e.packs); err != nil {
		return err
	}
	from := h.fetch(ctx, c.fresh)
	defer from.stop()
	for range c.fresh {
		if _, err := from.next(); err != nil {
			return err
		}
	}
	return nil
}
