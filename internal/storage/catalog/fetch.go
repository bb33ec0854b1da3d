package catalog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"torpor/internal/core/fault"
	"torpor/internal/storage/build"
	"torpor/internal/storage/store"
)

// Receiver takes contents from the store, and checks them.
type Receiver interface {
	Lacking() []build.Content
	Add(build.Content, io.Reader) error
}

// Supply gives a receiver the app's contents that it lacks, as far as the store has them. It reads only the packs that it needs.
func (c *Catalog) Supply(ctx context.Context, app string, to Receiver) (err error) {
	failed := map[string]bool{}
	// A sweep may move contents to a new pack meanwhile, and a listing beside it may miss both packs.
	// Each damaged pack earns one more try, since another pack may have its pieces.
	for try := 0; try < tries+len(failed) && len(to.Lacking()) > 0; try++ {
		before := len(failed)
		err = c.supplyOnce(ctx, scopeOf(app), to, failed)
		if errors.Is(err, store.ErrNotFound) {
			err = errSwept
		} else if err != nil && len(failed) == before {
			return err
		}
	}
	return err
}

// supplyOnce avoids the packs whose keys are in failed, and adds one that it finds damaged.
func (c *Catalog) supplyOnce(ctx context.Context, scope string, to Receiver, failed map[string]bool) error {
	x, err := c.index(ctx, scope)
	if err != nil {
		return err
	}
	if len(failed) > 0 {
		x.locate(failed)
	}
	wanted := slices.DeleteFunc(to.Lacking(), func(content build.Content) bool { return !x.has(content) })
	// Long contents come first, in the order of their paths, which is how they were packed. Each other content is one piece.
	keyOf := func(content build.Content) string {
		if content.Size > pieceSize {
			return ""
		}
		return x.where[piece{content: content}].key
	}
	slices.SortStableFunc(wanted, func(a, b build.Content) int { return cmp.Compare(keyOf(a), keyOf(b)) })
	reader := c.newPackReader(ctx, x, wanted)
	defer reader.stop()
	for _, content := range wanted {
		if err := to.Add(content, &contentReader{packs: reader, pieces: piecesOf(content)}); err != nil {
			if last := reader.current; last != nil && fault.CodeOf(last.err) == fault.DataDamaged {
				failed[last.pack.key] = true
			}
			return err
		}
	}
	return nil
}

// packReader reads packs ahead of their use, in the order in which some contents need them.
type packReader struct {
	index   *packIndex
	ahead   chan *packRead
	current *packRead
	stop    func()
}

type packRead struct {
	pack   *pack
	done   chan struct{}
	pieces map[piece][]byte
	err    error
}

func (c *Catalog) newPackReader(ctx context.Context, x *packIndex, contents []build.Content) *packReader {
	var order []*pack
	for _, content := range contents {
		for _, part := range piecesOf(content) {
			order = append(order, x.where[part])
		}
	}
	order = slices.Compact(order)
	reading, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	var running sync.WaitGroup
	r := &packReader{index: x, ahead: make(chan *packRead, packsAtOnce-1), stop: func() {
		close(stopped)
		cancel()
		running.Wait()
	}}
	running.Go(func() {
		defer close(r.ahead)
		for _, p := range order {
			read := &packRead{pack: p, done: make(chan struct{})}
			select {
			case r.ahead <- read:
			case <-stopped:
				return
			}
			running.Go(func() {
				defer close(read.done)
				read.pieces, read.err = c.readPack(reading, p)
			})
		}
	})
	return r
}

// read must be asked for pieces in the order of the contents.
func (r *packReader) read(part piece) ([]byte, error) {
	for r.current == nil || r.current.pack != r.index.where[part] {
		next, more := <-r.ahead
		if !more {
			return nil, errors.New("a piece was asked for out of order")
		}
		r.current = next
	}
	<-r.current.done
	return r.current.pieces[part], r.current.err
}

type contentReader struct {
	packs  *packReader
	pieces []piece
	rest   []byte
}

func (r *contentReader) Read(p []byte) (n int, err error) {
	if len(r.rest) == 0 {
		if len(r.pieces) == 0 {
			return 0, io.EOF
		}
		r.rest, err = r.packs.read(r.pieces[0])
		r.pieces = r.pieces[1:]
	}
	n = copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, err
}
