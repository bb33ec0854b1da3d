package history

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"torpor/internal/machine/disk"
)

const (
	// A small pack is rewritten only along with new data of at least 1/tierRatio
	// of its size. Sizes then fall geometrically, which keeps their number logarithmic.
	tierRatio = 2
	// smallPack is the size below which packs are merged in tiers.
	smallPack = 1 << 20
)

// writeBase stores a base for the round, reads it back and seals it. Every key
// is new, and the base counts only with its seal, so a write that fails here
// and lands much later can neither replace a good base nor be taken for one.
// The base refers to none of the overdue packs.
func (t *tidying) writeBase(ctx context.Context, s *survey, round uint64, overdue map[string]bool) error {
	chain, err := s.chain(round)
	if err != nil {
		return err
	}
	point, err := t.load(ctx, chain)
	if err != nil {
		return err
	}
	owner := packOwner{epoch: s.epoch, round: round, attempt: newAttempt(round, slices.Concat(s.packs, s.written, s.seals))}
	packs, err := t.repack(ctx, point, owner, overdue)
	if err != nil {
		return err
	}
	var fresh []*piece
	for _, p := range packs {
		s.packs, fresh = append(s.packs, p.object), append(fresh, p.pieces...)
		t.listed[p.object.key] = p.object.size
	}

	x := &index{meta: point.Meta, changes: make([]change, 0, len(point.items))}
	for _, it := range point.items {
		x.changes = append(x.changes, change{item: it})
	}
	key := t.baseKey(s.epoch, round, point.Time.UnixMilli(), owner.attempt)
	data, err := t.encodeIndex(key, x, nil)
	if err == nil {
		err = t.put(ctx, key, data)
	}
	if err != nil {
		return err
	}
	base := t.parseObject(key, int64(len(data)))
	s.written = insert(s.written, base)
	if err := t.verifyBase(ctx, base, fresh); err != nil {
		return err
	}
	// A successor that has not listed this base may delete what it refers to, and the seal would make it count.
	if t.Guard != nil {
		if err := t.Guard(ctx); err != nil {
			return err
		}
	}
	if err := t.put(ctx, key+sealSuffix, nil); err != nil {
		return err
	}
	s.seals = insert(s.seals, base)
	s.adopt(base)
	return nil
}

// repack moves what the point uses of the objects that are overdue or worth leaving into new packs, and changes its items to match.
func (h *History) repack(ctx context.Context, point *Point, owner packOwner, overdue map[string]bool) ([]*pack, error) {
	leaving := worthLeaving(point)
	// Content that has stayed unchanged is packed apart from the rest, so that a block
	// which changes all the time does not make its new pack overdue as well.
	unchanged := maps.Clone(overdue)
	maps.DeleteFunc(unchanged, func(key string, _ bool) bool { return leaving[key] })
	var packs []*pack
	for _, from := range []map[string]bool{leaving, unchanged} {
		written, err := h.moveContent(ctx, point, owner, from)
		if err != nil {
			return nil, err
		}
		packs = append(packs, written...)
	}
	return packs, nil
}

// moveContent moves what the point uses of the given objects into new packs.
func (h *History) moveContent(ctx context.Context, point *Point, owner packOwner, leaving map[string]bool) ([]*pack, error) {
	var moved []placed
	for _, it := range point.items {
		for _, e := range it.content.merged() {
			if leaving[e.source.in.key] {
				moved = append(moved, placed{e, it})
			}
		}
	}
	if len(moved) == 0 {
		return nil, nil
	}
	// Extents are fetched in the order of their objects, and packed in the order of their files.
	spill, err := disk.Unnamed(h.repo.scratch)
	if err != nil {
		return nil, err
	}
	defer func() { _ = spill.Close() }()
	parts, err := h.spill(ctx, moved, spill)
	if err != nil {
		return nil, err
	}
	var plan packer
	for _, it := range point.items {
		if content := parts[it]; content != nil {
			slices.SortFunc(content, func(a, b part) int { return cmp.Compare(a.offset, b.offset) })
			it.content = it.content.with(plan.add(content))
		}
	}
	return plan.packs, h.putPacks(ctx, plan.packs, owner, func(*pack) {})
}

func (h *History) spill(ctx context.Context, extents []placed, to *os.File) (map[*item][]part, error) {
	parts := map[*item][]part{}
	var size int64
	return parts, h.eachExtent(ctx, extents, func(e placed, data []byte) error {
		parts[e.file] = append(parts[e.file], part{offset: e.offset, length: e.length, source: to, skip: size})
		size += e.length
		_, err := to.Write(data)
		return err
	})
}

// worthLeaving returns the keys of the round objects, of the packs that are
// less than half used, and of the small packs that are not much larger than the data from those.
func worthLeaving(point *Point) map[string]bool {
	usedOf := map[*piece]int64{}
	for _, it := range point.items {
		for _, e := range it.content.merged() {
			usedOf[e.source] += e.length
		}
	}
	used := map[string]int64{}
	for p, length := range usedOf {
		used[p.in.key] += p.stored * min(length, p.size) / p.size
	}
	leaving := map[string]bool{}
	var written int64
	for _, o := range point.objects() {
		if !o.isPack || used[o.key] < o.size/2 {
			leaving[o.key] = true
			written += used[o.key]
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(used), func(a, b string) int { return cmp.Compare(used[a], used[b]) }) {
		if !leaving[key] && written > 0 && used[key] < smallPack && used[key] <= tierRatio*written {
			leaving[key] = true
			written += used[key]
		}
	}
	return leaving
}

// verifyBase reads back a base and its new pieces, and finds its old objects listed.
func (t *tidying) verifyBase(ctx context.Context, base *object, fresh []*piece) error {
	e := &envelope{object: base}
	if _, err := t.readBody(ctx, e); err != nil {
		return err
	}
	if err := t.listed.containAll(e.objects); err != nil {
		return err
	}
	from := t.fetch(ctx, fresh)
	defer from.stop()
	for range fresh {
		if _, err := from.next(); err != nil {
			return err
		}
	}
	return nil
}
