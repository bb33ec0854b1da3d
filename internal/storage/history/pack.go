package history

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"torpor/internal/storage/blocks"
)

const (
	// packSize bounds a pack before compression.
	packSize = 8 << 20
	// packsPerUpload bounds the packs that one upload has in flight, and packsPerNode those of all.
	packsPerUpload, packsPerNode = 4, 8
)

// part is a range of a source that goes into a piece.
type part = extent[io.ReaderAt]

// pack is the plan of one object's pieces. They have their places once it is built.
type pack struct {
	object *object
	pieces []*piece
	// parts has the content of each piece.
	parts [][]part
	size  int64
	done  bool
}

// packer plans how content is cut into pieces and packs, without reading it.
type packer struct{ packs []*pack }

// add plans for the content of a file, and returns where it will lie. No block is split between pieces.
func (p *packer) add(content []part) (extents []extent[*piece]) {
	for _, rest := range content {
		if rest.isHole() {
			extents = append(extents, extent[*piece]{offset: rest.offset, length: rest.length})
			continue
		}
		for rest.length > 0 {
			in := p.withRoom(min(rest.length, blocks.Size))
			last := len(in.pieces) - 1
			target, taken := in.pieces[last], rest
			if room := maxPiece - target.size; rest.length > room {
				taken.length = room - room%blocks.Size
			}
			if n := len(extents) - 1; n >= 0 && extents[n].source == target && extents[n].end() == taken.offset {
				extents[n].length += taken.length
			} else {
				extents = append(extents, extent[*piece]{offset: taken.offset, length: taken.length, source: target, skip: target.size})
			}
			in.parts[last] = append(in.parts[last], taken)
			target.size += taken.length
			in.size += taken.length
			rest = rest.from(taken.end())
		}
	}
	return extents
}

// withRoom returns a pack whose last piece has room for size bytes.
func (p *packer) withRoom(size int64) *pack {
	if len(p.packs) > 0 {
		last := p.packs[len(p.packs)-1]
		if last.pieces[len(last.pieces)-1].size+size <= maxPiece {
			return last
		}
		if len(last.pieces) < packSize/maxPiece {
			return last.withNewPiece()
		}
	}
	p.packs = append(p.packs, &pack{object: &object{}})
	return p.packs[len(p.packs)-1].withNewPiece()
}

func (p *pack) withNewPiece() *pack {
	p.pieces, p.parts = append(p.pieces, &piece{in: p.object, number: uint32(len(p.pieces))}), append(p.parts, nil)
	return p
}

func (p *packer) size() (total int64) {
	for _, in := range p.packs {
		total += in.size
	}
	return total
}

// build reads the pack's content, and returns its bytes for the object at key.
func (h *History) build(p *pack, key string) ([]byte, error) {
	aead := h.repo.key.Cipher(key)
	plain := make([]byte, min(p.size, maxPiece))
	// Content that does not compress grows by a few bytes for each piece.
	const growth = 128
	packed, data := make([]byte, 0, len(plain)+growth), make([]byte, 0, int(p.size)+growth*len(p.pieces))
	for i, target := range p.pieces {
		rest := plain
		for _, from := range p.parts[i] {
			if n, err := from.source.ReadAt(rest[:from.length], from.skip); int64(n) < from.length {
				return nil, fmt.Errorf("read captured content: %w", err)
			}
			rest = rest[from.length:]
		}
		packed = compress(plain[:target.size], packed[:0])
		target.at = int64(len(data))
		data = aead.Seal(data, nil, packed, target.label())
		target.stored = int64(len(data)) - target.at
	}
	p.object.key, p.object.size = key, int64(len(data))
	return data, nil
}

// putPacks stores the packs that are not stored yet. Each try has a new key, so
// a write that fails and lands later replaces nothing. stored may be called concurrently.
func (h *History) putPacks(ctx context.Context, packs []*pack, of packOwner, stored func(*pack)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(packsPerUpload)
	for number, p := range packs {
		if p.done {
			continue
		}
		group.Go(func() error {
			if err := h.repo.packSlots.Acquire(ctx, 1); err != nil {
				return err
			}
			defer h.repo.packSlots.Release(1)
			var random [8]byte
			_, _ = rand.Read(random[:]) // It never fails.
			key := fmt.Sprintf("%s%s%016x-%s-%08x-%x", h.epochPrefix(of.epoch), packsFolder, of.round, of.attempt, number, random)
			data, err := h.build(p, key)
			if err == nil {
				err = h.put(ctx, key, data)
			}
			if err != nil {
				return err
			}
			*p.object, p.done = *h.parseObject(key, p.object.size), true
			stored(p)
			return nil
		})
	}
	return group.Wait()
}

// packOwner is the round, or the attempt at a base, that a pack comes with.
type packOwner struct {
	epoch, round uint64
	attempt      string
}

func (h *History) put(ctx context.Context, key string, data []byte) error {
	if err := h.repo.store.Put(ctx, key, data); err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	return nil
}
