package history

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/blocks"
)

// Point is one state of a host's saved folders: its manifest, without the content.
type Point struct {
	claim.Position
	// Time is that of its round, to the millisecond.
	Time time.Time
	Meta Meta

	history *History
	format  uint32
	// key is the last object of its chain.
	key string
	// items is sorted by path, and each is flat.
	items []*item
	// shareable is set if a new epoch may refer to the point's pieces.
	shareable bool
}

// Entries yields the manifest, sorted by path.
func (p *Point) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for _, it := range p.items {
			if !yield(it.Entry) {
				return
			}
		}
	}
}

// Owners returns the saved owners. It is never nil.
func (p *Point) Owners() hostdir.Owners {
	owners := hostdir.Owners{}
	for _, it := range p.items {
		if it.Owner.Valid {
			owners[it.Path] = it.Owner
		}
	}
	return owners
}

// FirstFormat reports whether the point is in format 1.
func (p *Point) FirstFormat() bool { return p.format == 1 }

// Shareable reports whether a new epoch may have the point as its parent.
func (p *Point) Shareable() bool { return p.shareable }

// Files returns how many files and folders the point has.
func (p *Point) Files() int64 { return int64(len(p.items)) }

// Bytes returns the size of the point's files, without their holes.
func (p *Point) Bytes() (total int64) {
	for _, it := range p.items {
		if it.segments != nil {
			total += it.Size
		}
		for _, e := range it.content.merged() {
			total += e.length
		}
	}
	return total
}

// Sums returns the checksums of the file at a path. It reports false if there is no such file, or if the point's format has none.
func (p *Point) Sums(path string) (blocks.Sums, bool) {
	it := p.findContent(path)
	if it == nil || it.Kind != File || p.format == 1 {
		return nil, false
	}
	return it.windowSums(), true
}

// find may be called on a nil point, which has no entries.
func (p *Point) find(path string) *item {
	if p == nil {
		return nil
	}
	i, found := slices.BinarySearchFunc(p.items, path, func(it *item, path string) int { return cmp.Compare(it.Path, path) })
	if !found {
		return nil
	}
	return p.items[i]
}

// objects returns those in which the point's content lies.
func (p *Point) objects() []*object {
	byKey := map[string]*object{}
	for _, it := range p.items {
		for _, e := range it.content.merged() {
			byKey[e.source.in.key] = e.source.in
		}
	}
	return slices.Collect(maps.Values(byKey))
}

// load replays the indexes of a chain.
func (h *History) load(ctx context.Context, chain []*object) (*Point, error) {
	return h.loadCached(ctx, chain, nil)
}

// indexCache has the indexes of the chain that was last loaded, by key. No key is ever given other content.
type indexCache map[string]*index

// loadCached is load with a cache, which may be nil.
func (h *History) loadCached(ctx context.Context, chain []*object, cache indexCache) (*Point, error) {
	earlier := maps.Clone(cache)
	clear(cache)
	indexes := runAhead(ctx, len(chain),
		func(i int) int64 { return min(chain[i].size, maxPiece/4) },
		func(ctx context.Context, i int) (*index, error) {
			if x := earlier[chain[i].key]; x != nil {
				return x, nil
			}
			return h.readIndex(ctx, chain[i])
		})
	defer indexes.stop()
	items, seen := manifest{}, seenPieces{}
	p := &Point{history: h}
	for _, o := range chain {
		x, err := indexes.next()
		switch {
		case err != nil:
		case p.format != 0 && x.format != p.format:
			err = damaged(o.key, "its format is not that of its epoch")
		case x.format == 1:
			err = seen.locate(o, x.changes)
		}
		if err == nil {
			err = items.apply(o, x.changes)
		}
		if err != nil {
			return nil, err
		}
		if cache != nil && x.format == formatVersion {
			cache[o.key] = x
		}
		p.Position, p.Time = claim.Position{Epoch: o.epoch, Round: o.round}, o.time()
		p.Meta, p.key, p.format = x.meta, o.key, x.format
	}
	for _, path := range slices.Sorted(maps.Keys(items)) {
		if items[path].Link != "" && items.content(path) == nil {
			return nil, damaged(p.key, "%q is a hard link to a file that the point lacks", path)
		}
		p.items = append(p.items, items[path].flat())
	}
	return p, nil
}

// manifest is the entries during a replay, by path.
type manifest map[string]*item

func (m manifest) apply(from *object, changes []change) error {
	// All results are worked out before any is set: a rename removes the very entry that it starts from.
	results := make([]*item, len(changes))
	for i, c := range changes {
		switch {
		case c.remove:
		case c.appends:
			old := m[c.Path]
			if old == nil || old.segments == nil {
				return damaged(from.key, "it appends to %q, which is not a database", c.Path)
			}
			results[i] = &item{Entry: c.Entry, segments: append(old.segments, c.segments...)}
		case c.from != "" && m.content(c.from) == nil:
			return damaged(from.key, "%q starts from a file that the previous point lacks", c.Path)
		default:
			results[i] = c.over(m.content(c.from))
		}
	}
	for i, c := range changes {
		if c.remove {
			delete(m, c.Path)
		} else {
			m[c.Path] = results[i]
		}
	}
	return nil
}
