package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"torpor/internal/machine/wait"
	"torpor/internal/storage/store"
)

const (
	// maxSkip is how many unwanted bytes are cheaper to read than another call is to make.
	maxSkip = 512 << 10
	// maxSpan bounds what one call fetches.
	maxSpan = 4 << 20
)

// maxCuts is how many downloads running may be cut before their first byte.
const maxCuts = 5

// read returns exactly the given range of an object.
func (h *History) read(ctx context.Context, o *object, at, length int64) ([]byte, error) {
	data := make([]byte, length)
	if err := h.readInto(ctx, o, at, data); err != nil {
		return nil, err
	}
	return data, nil
}

// readInto fills data from an offset of an object. A download that is cut goes on where it stopped.
func (h *History) readInto(ctx context.Context, o *object, at int64, data []byte) error {
	pauses := backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 3, MaxInterval: time.Second}
	for cuts := 0; len(data) > 0; {
		body, err := h.repo.store.Get(ctx, o.key, at, int64(len(data)))
		if errors.Is(err, store.ErrNotFound) {
			return damaged(o.key, "it is missing")
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", o.key, err)
		}
		n, err := io.ReadFull(body, data)
		_ = body.Close() // it was only read
		if n > 0 {
			data, at, cuts = data[n:], at+int64(n), 0
			pauses.Reset()
			continue
		}
		// A range past the end of a truncated object fails much as a broken
		// connection does. Only the listing tells them apart.
		if size, found := h.listedSize(ctx, o.key); found && size != o.size {
			return damaged(o.key, "it has %d bytes instead of %d", size, o.size)
		}
		cuts++
		if cuts > maxCuts || wait.Sleep(ctx, pauses.NextBackOff()) != nil {
			return fmt.Errorf("read %s: %w", o.key, cmp.Or(ctx.Err(), err))
		}
	}
	return nil
}

func (h *History) listedSize(ctx context.Context, key string) (size int64, found bool) {
	for o, err := range h.repo.store.List(ctx, strings.TrimSuffix(key, nameOf(key)), key[:len(key)-1]) {
		if err != nil || o.Key >= key {
			return o.Size, err == nil && o.Key == key
		}
	}
	return 0, false
}

// span is a range of one object that contains consecutive pieces of a fetch.
type span struct {
	pieces   []*piece
	from, to int64
	// size is that of the pieces once they are unpacked.
	size int64
}

func (s *span) reaches(p *piece) bool {
	near := p.in.key == s.pieces[0].in.key && p.at >= s.to && p.at <= s.to+maxSkip
	return near && s.size+p.size <= maxSpan && p.at-s.from <= maxSpan
}

// fetcher yields the checked content of a list of pieces, in order.
type fetcher struct {
	spans *ahead[unpacked]
	ready unpacked
	// onPiece, if set, learns the size of each piece that is handed over.
	onPiece func(size int64)
}

func (h *History) fetch(ctx context.Context, pieces []*piece) *fetcher {
	var spans []span
	for i, p := range pieces {
		if len(spans) == 0 || !spans[len(spans)-1].reaches(p) {
			spans = append(spans, span{from: p.at})
		}
		s := &spans[len(spans)-1]
		s.pieces, s.to, s.size = pieces[i-len(s.pieces):i+1], p.at+p.stored, s.size+p.size
	}
	return &fetcher{spans: runAhead(ctx, len(spans),
		func(i int) int64 { return max(spans[i].size, spans[i].to-spans[i].from) },
		func(ctx context.Context, i int) (unpacked, error) { return h.readSpan(ctx, spans[i]) })}
}

// unpacked is the content of a span's pieces, which lies in one buffer.
type unpacked struct {
	pieces [][]byte
	buffer *buffer
}

func (h *History) readSpan(ctx context.Context, s span) (unpacked, error) {
	in, stored := s.pieces[0].in, borrow(s.to-s.from)
	defer stored.release()
	err := h.readInto(ctx, in, s.from, stored.bytes)
	if err != nil {
		return unpacked{}, err
	}
	aead := h.repo.key.Cipher(in.key)
	content := unpacked{pieces: make([][]byte, len(s.pieces)), buffer: borrow(s.size)}
	room := content.buffer.bytes
	for i, p := range s.pieces {
		content.pieces[i], err = p.unpack(aead, stored.bytes[p.at-s.from:][:p.stored], room)
		if err != nil {
			return unpacked{}, err
		}
		room = room[p.size:]
	}
	return content, nil
}

// next returns content that is valid until the next call, or until stop.
func (f *fetcher) next() (data []byte, err error) {
	if len(f.ready.pieces) == 0 {
		f.ready.buffer.release()
		f.ready, err = f.spans.next()
		if err != nil {
			return nil, err
		}
	}
	data, f.ready.pieces = f.ready.pieces[0], f.ready.pieces[1:]
	if f.onPiece != nil {
		f.onPiece(int64(len(data)))
	}
	return data, nil
}

func (f *fetcher) stop() {
	f.spans.stop()
	f.ready.buffer.release()
	f.ready = unpacked{}
}

// placed is an extent with the file that it belongs to.
type placed struct {
	extent[*piece]
	file *item
}

// eachExtent fetches extents in the order in which they are stored, so that a
// pack takes a call or two however many files it contains. It reorders wanted.
// visit must not keep the bytes that it is given.
func (h *History) eachExtent(ctx context.Context, wanted []placed, visit func(placed, []byte) error) error {
	slices.SortFunc(wanted, func(a, b placed) int { return cmp.Or(byLocation(a.source, b.source), cmp.Compare(a.skip, b.skip)) })
	var pieces []*piece
	for _, e := range wanted {
		if len(pieces) == 0 || byLocation(pieces[len(pieces)-1], e.source) != 0 {
			pieces = append(pieces, e.source)
		}
	}
	from := h.fetch(ctx, pieces)
	defer from.stop()
	for _, p := range pieces {
		data, err := from.next()
		if err != nil {
			return err
		}
		for ; len(wanted) > 0 && byLocation(wanted[0].source, p) == 0; wanted = wanted[1:] {
			if err := visit(wanted[0], data[wanted[0].skip:][:wanted[0].length]); err != nil {
				return err
			}
		}
	}
	return nil
}

// byLocation is the order in which pieces take the fewest calls.
func byLocation(a, b *piece) int {
	return cmp.Or(cmp.Compare(a.in.key, b.in.key), cmp.Compare(a.at, b.at), cmp.Compare(a.size, b.size))
}
