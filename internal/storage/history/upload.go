package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"torpor/internal/storage/blocks"
)

// maxInline is the most content that rides in a round's own object, which makes a small round one write.
const maxInline = 256 << 10

// upload is how far a round has got.
type upload struct {
	index  *index
	packer packer
	// object is the round's own object, once its packs are stored.
	object []byte
}

// Upload stores a round, which becomes visible by the last write. After an
// error the round may exist or may yet come to, so the only round that may take
// its place is the same value: it skips the packs that are stored, and then
// sends the same bytes. progress may be nil.
func (h *History) Upload(ctx context.Context, round *Round, progress func(done, total int64)) (err error) {
	if round.upload == nil {
		round.upload, err = round.plan(h)
		if err != nil {
			return fmt.Errorf("round %s: %w", round.Position, err)
		}
	}
	u := round.upload
	sent := &meter{report: progress, total: u.packer.size()}
	for _, p := range u.packer.packs {
		if p.done {
			sent.done += p.size
		}
	}
	key := h.roundKey(round.Epoch, round.Round, max(0, round.Time.UnixMilli()))
	if u.object == nil {
		var data []byte
		if len(u.packer.packs) == 1 && sent.total <= maxInline {
			data, err = h.build(u.packer.packs[0], key)
		} else {
			err = h.putPacks(ctx, u.packer.packs, packOwner{round.Epoch, round.Round, byWriter}, func(p *pack) { sent.add(p.size) })
		}
		if err == nil {
			u.object, err = h.encodeIndex(key, u.index, data)
		}
		if err != nil {
			return err
		}
	}
	if err := h.put(ctx, key, u.object); err != nil {
		return err
	}
	sent.add(sent.total - sent.done)
	return nil
}

// Stored returns the bytes that an uploaded round takes in the store.
func (r *Round) Stored() int64 {
	size := int64(len(r.upload.object))
	for _, p := range r.upload.packer.packs {
		if p.done {
			size += p.object.size
		}
	}
	return size
}

// plan refuses a round that could never be read back.
func (r *Round) plan(h *History) (*upload, error) {
	if r.Epoch == 0 || r.Round == 0 {
		return nil, errors.New("epochs and rounds count from 1")
	}
	if err := r.checkParent(h); err != nil {
		return nil, err
	}
	u := &upload{index: &index{meta: r.Meta, changes: make([]change, 0, len(r.Changes))}}
	paths := make(map[string]bool, len(r.Changes))
	for _, given := range r.Changes {
		if paths[given.Path] {
			return nil, fmt.Errorf("%q is changed twice", given.Path)
		}
		paths[given.Path] = true
		c, err := u.planChange(given)
		if err == nil && r.Round == 1 {
			c, err = r.resolve(c)
		}
		if err != nil {
			return nil, fmt.Errorf("%q: %w", given.Path, err)
		}
		u.index.changes = append(u.index.changes, c)
	}
	return u, nil
}

func (r *Round) checkParent(h *History) error {
	switch {
	case r.Parent == nil:
		return nil
	case r.Round != 1 || !r.Parent.shareable:
		return errors.New("only a first round shares pieces, and only those of the source's newest point")
	case r.Parent.history.incarnation != h.incarnation || r.Parent.history.repo != h.repo:
		return errors.New("pieces are not shared between hosts or between repositories")
	case r.Parent.Epoch >= r.Epoch:
		return errors.New("pieces are shared only with an earlier epoch")
	}
	return nil
}

func (u *upload) planChange(given Change) (change, error) {
	if given.Remove {
		c := change{item: &item{Entry: Entry{Path: given.Path}}, remove: true}
		return c, c.validate()
	}
	c := change{item: &item{Entry: given.Entry}, from: given.From}
	content, err := netWrites(given)
	if err != nil {
		return c, err
	}
	c.content = c.content.with(u.packer.add(content))
	var sums []extent[uint64]
	for _, window := range slices.Sorted(maps.Keys(given.Sums)) {
		if window < 0 || window >= EndOfFile {
			return c, errOutOfRange
		}
		sums = append(sums, extent[uint64]{offset: window, length: 1, source: given.Sums[window]})
	}
	c.sums = c.sums.with(sums)
	return c, c.validate()
}

// netWrites returns what shows of a change's writes in the end.
func netWrites(c Change) (net []part, err error) {
	var stack layers[io.ReaderAt]
	var end int64
	for _, w := range c.Writes {
		if w.Offset < 0 || w.Length <= 0 || w.Length > EndOfFile-w.Offset {
			return nil, errOutOfRange
		}
		if len(stack) == 0 || w.Offset < end {
			stack = append(stack, nil)
		}
		top := &stack[len(stack)-1]
		*top = append(*top, part{offset: w.Offset, length: w.Length, source: w.Source, skip: w.At})
		end = w.Offset + w.Length
		// A write that ends within a block was the file's end, so the rest of that block is zeros.
		if rest := blocks.Count(end)*blocks.Size - end; rest > 0 {
			*top = append(*top, part{offset: end, length: rest})
			end += rest
		}
	}
	for _, e := range stack.merged() {
		e = e.upTo(c.Size)
		switch {
		case e.length <= 0, e.isHole() && c.From == "":
		case !e.isHole() && e.offset%blocks.Size != 0:
			return nil, errors.New("a write does not start at a block")
		default:
			net = append(net, e)
		}
	}
	return net, nil
}

// resolve makes a change of a first round stand alone, by naming the parent's pieces.
func (r *Round) resolve(c change) (change, error) {
	if c.from == "" {
		return c, nil
	}
	previous := r.Parent.findContent(c.from)
	if previous == nil || previous.Kind != File {
		return c, fmt.Errorf("the round's parent has no file %q", c.from)
	}
	return change{item: c.over(previous).flat()}, nil
}
