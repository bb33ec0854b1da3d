package history

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
)

const (
	// A pack is closed once it has packSize bytes, so it ends below twice that.
	packSize      = 4 << 20
	packsInFlight = 2
)

// packer gathers pieces into packs, and uploads each while the next fills.
// A pack has its key and size only once wait has returned nil.
type packer struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	prefix string
	put    func(ctx context.Context, key string, data []byte) error

	open   *object
	data   []byte
	closed int
	// slots bounds the uploads. Each leaves its buffer there for a later pack.
	slots   chan []byte
	uploads sync.WaitGroup
}

func (h *History) newPacker(ctx context.Context, epoch, round uint64, attempt string) *packer {
	ctx, cancel := context.WithCancelCause(ctx)
	slots := make(chan []byte, packsInFlight)
	for range packsInFlight {
		slots <- nil
	}
	return &packer{
		ctx: ctx, cancel: cancel, put: h.put,
		prefix: fmt.Sprintf("%s%s%016x-%s-", h.epochPrefix(epoch), packsFolder, round, attempt),
		open:   &object{}, slots: slots,
	}
}

func (h *History) put(ctx context.Context, key string, data []byte) error {
	if err := h.repo.store.Put(ctx, key, data); err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	return nil
}

// reserve returns a piece's location, and the space that the caller fills before its next call.
func (p *packer) reserve(piece Piece) (stored, []byte, error) {
	if len(p.data) >= packSize {
		p.flush()
	}
	if p.ctx.Err() != nil {
		return stored{}, nil, context.Cause(p.ctx)
	}
	at := len(p.data)
	p.data = append(p.data, make([]byte, piece.Size)...)
	return stored{Piece: piece, in: p.open, at: int64(at)}, p.data[at:], nil
}

func (p *packer) add(piece Piece, data []byte) (stored, error) {
	location, space, err := p.reserve(piece)
	copy(space, data)
	return location, err
}

// flush starts the upload of the open pack.
func (p *packer) flush() {
	pack, data, number := p.open, p.data, p.closed
	p.open, p.data, p.closed = &object{}, <-p.slots, number+1
	p.uploads.Go(func() {
		pack.key, pack.size = fmt.Sprintf("%s%08x-%x", p.prefix, number, sha256.Sum256(data)), int64(len(data))
		if err := p.put(p.ctx, pack.key, data); err != nil {
			p.cancel(err)
			data = nil // a call that failed may still be reading it
		}
		p.slots <- data[:0]
	})
}

// wait returns once the closed packs are durable.
func (p *packer) wait() error {
	p.uploads.Wait()
	return context.Cause(p.ctx)
}

func (p *packer) stop() {
	p.cancel(nil)
	p.uploads.Wait()
}
