package history

import (
	"bufio"
	"context"
	"crypto/sha256"
	"slices"
)

// merge makes one segment of those that came after the last base, and of the
// older ones that it rivals in size.
func (c *compaction) merge(ctx context.Context, it *item) (err error) {
	if c.overlay == nil {
		c.overlay, err = newOverlay(c.history.repo.scratch)
	} else {
		err = c.overlay.reset()
	}
	if err != nil {
		return err
	}
	o, split := c.overlay, max(1, it.compacted)
	older := slices.Clone(it.runs[:split])
	err = c.eachSegment(ctx, it.runs[split:], func(s *segment, run []stored) error {
		if err := o.cover(s, sizeOf(run)); err != nil || !s.whole() {
			return err
		}
		older = [][]stored{run}
		return o.reset()
	})
	for err == nil && o.segments > 0 && len(older) > 0 {
		last := len(older) - 1
		if o.whole() {
			older = nil
			break
		}
		if sizeOf(older[last]) > tierRatio*o.size() && len(older) < maxSegments {
			break
		}
		err = c.eachSegment(ctx, older[last:], func(s *segment, run []stored) error { return o.underlay(s, sizeOf(run)) })
		older = older[:last]
	}
	switch {
	case err != nil:
		return err
	case o.segments == 0:
		it.runs = older
	case len(older) == 0 && !o.whole():
		return damaged(c.key, "the first segment of %q lacks pages", it.path)
	case o.segments == 1:
		it.runs = append(older, it.runs[len(it.runs)-1])
	default:
		merged := &pieceWriter{compaction: c}
		buffer := bufio.NewWriterSize(merged, mergedPiece)
		if err := o.encode(buffer); err != nil {
			return err
		}
		err = buffer.Flush()
		it.runs = append(older, merged.run)
	}
	return err
}

func (c *compaction) eachSegment(ctx context.Context, runs [][]stored, visit func(*segment, []stored) error) error {
	from := c.history.fetch(ctx, slices.Concat(runs...))
	defer from.stop()
	for _, run := range runs {
		s, err := openSegment(from, run)
		if err != nil {
			return err
		}
		if err := visit(s, run); err != nil {
			return err
		}
	}
	return nil
}

// pieceWriter packs each write as one piece.
type pieceWriter struct {
	*compaction
	run []stored
}

func (w *pieceWriter) Write(data []byte) (int, error) {
	piece, err := w.packs.add(Piece{Sum: sha256.Sum256(data), Size: len(data)}, data)
	if err != nil {
		return 0, err
	}
	w.run, w.fresh = append(w.run, piece), append(w.fresh, piece)
	return len(data), nil
}
