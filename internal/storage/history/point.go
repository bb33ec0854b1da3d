package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"torpor/internal/core/claim"
)

// Point is one state of a data folder: its manifest, without the content.
type Point struct {
	claim.Position
	// Time is that of its round, to the millisecond.
	Time time.Time
	Meta Meta

	history *History
	// key is the last object of its chain.
	key string
	// items is sorted by path.
	items []*item
}

// Entries returns the manifest, sorted by path. A database's segments are the
// stored ones, which compaction may have merged.
func (p *Point) Entries() []Entry {
	entries := make([]Entry, len(p.items))
	for i, it := range p.items {
		e := Entry{Path: it.path, Kind: it.kind, Mode: it.mode, ModTime: it.modTime, Size: it.size, Target: it.target}
		for _, run := range it.runs {
			var pieces []Piece
			for _, piece := range run {
				pieces = append(pieces, piece.Piece)
			}
			if it.kind == File {
				e.Pieces = pieces
			} else {
				e.Segments = append(e.Segments, pieces)
			}
		}
		entries[i] = e
	}
	return entries
}

// pieces yields each piece in place, so that it can be given a location.
func (it *item) pieces(yield func(*stored) bool) {
	for _, run := range it.runs {
		for i := range run {
			if !yield(&run[i]) {
				return
			}
		}
	}
}

// load replays the indexes of a chain.
func (h *History) load(ctx context.Context, epoch uint64, chain []*object) (*Point, error) {
	indexes := runAhead(ctx, len(chain),
		func(i int) int64 { return min(chain[i].size, maxBytesAhead/8) },
		func(ctx context.Context, i int) (*index, error) { return h.readIndex(ctx, epoch, chain[i]) })
	defer indexes.stop()
	m := manifest{items: map[string]*item{}, inFiles: map[Piece]shared{}}
	p := &Point{history: h}
	for _, o := range chain {
		x, err := indexes.next()
		if err != nil {
			return nil, err
		}
		if err := m.apply(o, x.changes); err != nil {
			return nil, err
		}
		p.Position, p.Time, p.Meta, p.key = claim.Position{Epoch: epoch, Round: o.round}, o.time(), x.meta, o.key
	}
	p.items = slices.SortedFunc(maps.Values(m.items), func(a, b *item) int { return cmp.Compare(a.path, b.path) })
	return p, nil
}

// manifest is a folder's state during a replay.
type manifest struct {
	items map[string]*item
	// inFiles contains the pieces that the next round may name without carrying them.
	inFiles map[Piece]shared
}

type shared struct {
	in   *object
	at   int64
	uses int
}

func (m *manifest) apply(from *object, changes []change) error {
	// All pieces are found before anything is dropped: a rename removes the
	// very entry that contains them.
	for _, c := range changes {
		for piece := range c.pieces {
			if piece.in != nil {
				continue
			}
			known, found := m.inFiles[piece.Piece]
			if !found {
				return damaged(from.key, "%q needs a piece that the previous point lacks", c.path)
			}
			piece.in, piece.at = known.in, known.at
		}
	}
	for _, c := range changes {
		old := m.items[c.path]
		m.count(old, -1)
		switch c.op {
		case Remove:
			delete(m.items, c.path)
			continue
		case Append:
			if old == nil || old.kind != Database {
				return damaged(from.key, "it appends to %q, which is not a database", c.path)
			}
			c.runs, c.compacted = append(old.runs, c.runs...), old.compacted
		case Set:
			if from.isBase() {
				c.compacted = len(c.runs)
			}
		}
		m.items[c.path] = c.item
		m.count(c.item, +1)
	}
	return nil
}

func (m *manifest) count(it *item, change int) {
	if it == nil || it.kind != File {
		return
	}
	for piece := range it.pieces {
		known := m.inFiles[piece.Piece]
		if change > 0 {
			known.in, known.at = piece.in, piece.at
		}
		known.uses += change
		if known.uses == 0 {
			delete(m.inFiles, piece.Piece)
		} else {
			m.inFiles[piece.Piece] = known
		}
	}
}
