package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"

	"torpor/internal/storage/store"
)

// maxSkip is how many unwanted bytes are cheaper to read than another call is to make.
const maxSkip = 512 << 10

// read returns exactly the given range of an object.
func (h *History) read(ctx context.Context, o *object, at, length int64) ([]byte, error) {
	if length == 0 {
		return nil, nil
	}
	body, err := h.repo.store.Get(ctx, o.key, at, length)
	if errors.Is(err, store.ErrNotFound) {
		return nil, damaged(o.key, "it is missing")
	}
	if err == nil {
		defer func() { _ = body.Close() }()
		data := make([]byte, length)
		_, err = io.ReadFull(body, data)
		if err == nil {
			return data, nil
		}
	}
	// A range past the end of a truncated object fails much as a broken
	// connection does. Only the listing tells them apart.
	if size, found := h.listedSize(ctx, o.key); found && size != o.size {
		return nil, damaged(o.key, "it has %d bytes instead of %d", size, o.size)
	}
	return nil, fmt.Errorf("read %s: %w", o.key, err)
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
	pieces   []stored
	from, to int64
}

func (s *span) reaches(piece stored) bool {
	return piece.in.key == s.pieces[0].in.key && piece.at >= s.from && piece.at <= s.to+maxSkip &&
		piece.at+int64(piece.Size)-s.from <= MaxPiece
}

// fetcher yields the checked bytes of a list of pieces, in order.
type fetcher struct {
	spans *ahead[[][]byte]
	ready [][]byte
	// onPiece, if set, learns the size of each piece that is handed over.
	onPiece func(size int64)
}

func (h *History) fetch(ctx context.Context, pieces []stored) *fetcher {
	var spans []span
	for i, piece := range pieces {
		if len(spans) == 0 || !spans[len(spans)-1].reaches(piece) {
			spans = append(spans, span{from: piece.at})
		}
		s := &spans[len(spans)-1]
		s.pieces, s.to = pieces[i-len(s.pieces):i+1], max(s.to, piece.at+int64(piece.Size))
	}
	return &fetcher{spans: runAhead(ctx, len(spans),
		func(i int) int64 { return spans[i].to - spans[i].from },
		func(ctx context.Context, i int) ([][]byte, error) { return h.readSpan(ctx, spans[i]) })}
}

func (h *History) readSpan(ctx context.Context, s span) ([][]byte, error) {
	data, err := h.read(ctx, s.pieces[0].in, s.from, s.to-s.from)
	if err != nil {
		return nil, err
	}
	parts := make([][]byte, len(s.pieces))
	for i, piece := range s.pieces {
		parts[i] = data[piece.at-s.from:][:piece.Size]
		if i > 0 && piece == s.pieces[i-1] {
			continue
		}
		if sha256.Sum256(parts[i]) != piece.Sum {
			return nil, damaged(piece.in.key, "the %d bytes at offset %d do not match their checksum", piece.Size, piece.at)
		}
	}
	return parts, nil
}

func (f *fetcher) next() (data []byte, err error) {
	if len(f.ready) == 0 {
		f.ready, err = f.spans.next()
		if err != nil {
			return nil, err
		}
	}
	data, f.ready = f.ready[0], f.ready[1:]
	if f.onPiece != nil {
		f.onPiece(int64(len(data)))
	}
	return data, nil
}

func (f *fetcher) stop() { f.spans.stop() }

// byLocation is the order in which pieces take the fewest calls.
func byLocation(a, b stored) int {
	return cmp.Or(cmp.Compare(a.in.key, b.in.key), cmp.Compare(a.at, b.at))
}
