package history

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
)

// Upload stores a round, which becomes visible by the last write. After an
// error the round may exist or may yet come to, so the only round that may take
// its place is itself: it gives the same keys and bytes. A retry through the
// same History skips the packs that are known to be stored. progress may be nil.
func (h *History) Upload(ctx context.Context, round *Round, progress func(done, total int64)) error {
	x, payloads, err := round.prepare()
	if err != nil {
		return fmt.Errorf("round %s: %w", round.Position, err)
	}
	sent := &meter{report: progress}
	for _, payload := range payloads {
		sent.total += int64(payload.Size)
	}
	packs := h.newPacker(ctx, round.Epoch, round.Round, byWriter)
	defer packs.stop()
	packs.put = func(ctx context.Context, key string, data []byte) error {
		if _, known := h.confirmed.Load(key); !known {
			if err := h.put(ctx, key, data); err != nil {
				return err
			}
			h.confirmed.Store(key, true)
		}
		sent.add(int64(len(data)))
		return nil
	}

	locations := make(map[Piece]stored, len(payloads))
	for _, payload := range payloads {
		location, space, err := packs.reserve(payload.Piece)
		if err != nil {
			return err
		}
		if err := payload.Read(space); err != nil {
			return fmt.Errorf("round %s: read a captured piece: %w", round.Position, err)
		}
		if sha256.Sum256(space) != payload.Sum {
			return fmt.Errorf("round %s: piece %x changed after it was captured", round.Position, payload.Sum)
		}
		locations[payload.Piece] = location
	}
	if err := packs.wait(); err != nil {
		return err
	}
	for _, c := range x.changes {
		for piece := range c.pieces {
			if location, sent := locations[piece.Piece]; sent {
				*piece = location
			}
		}
	}

	// The pack that is still open rides in the round's own object.
	self := packs.open
	self.key = h.roundKey(round.Epoch, round.Round, max(0, round.Time.UnixMilli()))
	if err := h.put(ctx, self.key, x.encode(self, packs.data)); err != nil {
		return err
	}
	h.confirmed.Clear()
	sent.add(int64(len(packs.data)))
	return nil
}

// prepare refuses a round that could never be read back. It returns the index,
// still without locations, and the payloads that the index names, each once.
func (r *Round) prepare() (*index, []Payload, error) {
	if r.Epoch == 0 || r.Round == 0 {
		return nil, nil, errors.New("epochs and rounds count from 1")
	}
	x := &index{meta: r.Meta}
	paths, unsent := map[string]bool{}, map[Piece]string{}
	for _, given := range r.Changes {
		c := change{op: given.Op, item: itemOf(given)}
		if err := c.validate(); err != nil {
			return nil, nil, fmt.Errorf("%q: %w", c.path, err)
		}
		if paths[c.path] {
			return nil, nil, fmt.Errorf("%q is changed twice", c.path)
		}
		if r.Round == 1 && c.op == Append {
			return nil, nil, fmt.Errorf("%q: a first round has nothing to append to", c.path)
		}
		paths[c.path] = true
		for piece := range c.pieces {
			if piece.Size < 0 || piece.Size > MaxPiece {
				return nil, nil, fmt.Errorf("%q has a piece of %d bytes; the limit is %d", c.path, piece.Size, MaxPiece)
			}
			unsent[piece.Piece] = c.path
		}
		x.changes = append(x.changes, c)
	}
	var payloads []Payload
	for _, payload := range r.Payloads {
		if _, named := unsent[payload.Piece]; named {
			delete(unsent, payload.Piece)
			payloads = append(payloads, payload)
		}
	}
	if r.Round == 1 {
		for _, path := range unsent {
			return nil, nil, fmt.Errorf("%q: a first round must carry every piece", path)
		}
	}
	return x, payloads, nil
}

func itemOf(c Change) *item {
	if c.Op == Remove {
		return &item{path: c.Path}
	}
	it := &item{path: c.Path, target: c.Target, kind: c.Kind, mode: c.Mode, modTime: c.ModTime, size: c.Size}
	runs := c.Segments
	if c.Kind == File {
		runs = [][]Piece{c.Pieces}
	}
	for _, pieces := range runs {
		run := make([]stored, len(pieces))
		for i, piece := range pieces {
			run[i].Piece = piece
		}
		it.runs = append(it.runs, run)
	}
	return it
}
