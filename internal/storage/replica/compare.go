package replica

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"torpor/internal/storage/blocks"
	"torpor/internal/storage/history"
)

// span is the bytes of a file from start up to end.
type span struct{ start, end int64 }

// comparison brings a file up to date with some ranges of its content. It may fail
// at any step: a block's hash changes only once the block is in the patch.
type comparison struct {
	r       *Replica
	f       *file
	content io.ReaderAt
	// stable, if set, has the same content and will keep it, so that nothing need be copied.
	stable io.ReaderAt
	// grownFrom is the file's earlier size. Every block past it is new, even one of zeros.
	grownFrom int64
	// read and changed count bytes.
	read, changed int64
	// firstChanged is the offset of the first block that differed.
	firstChanged int64
	// cutShort is set if the content ended before its size.
	cutShort bool
}

var readBuffers = sync.Pool{New: func() any { return new([blocks.WindowSize]byte) }}

// compareWith starts a comparison with content of the given size. The caller must cover what has grown, and the last block.
func (r *Replica) compareWith(f *file, content io.ReaderAt, size int64) *comparison {
	c := &comparison{r: r, f: f, content: content, grownFrom: f.size}
	if size < f.size {
		f.patch.write(size, history.EndOfFile-size, nil, 0)
		c.clear(blocks.Count(size), blocks.Count(f.size))
	}
	f.size = size
	return c
}

func (c *comparison) clear(first, end int64) (changed bool) {
	windows := c.f.blocks.Clear(first, end)
	for _, window := range windows {
		c.f.patch.windows[window] = true
	}
	return len(windows) > 0
}

// whole compares all of a file, and reads none of its holes.
func (c *comparison) whole(source *os.File) error {
	for at := int64(0); at < c.f.size; {
		data, err := nextData(source, at, c.f.size)
		if err != nil {
			return err
		}
		if c.clear(at/blocks.Size, blocks.Count(data.start)) {
			c.f.patch.write(at, data.start-at, nil, 0)
		}
		if err := c.span(data); err != nil {
			return err
		}
		at = data.end
	}
	return nil
}

// nextData returns the first run of whole blocks at or after from that is no hole. With none, it is empty and lies at size.
func nextData(source *os.File, from, size int64) (span, error) {
	if size <= blocks.Size {
		return span{from, size}, nil
	}
	start, err := unix.Seek(int(source.Fd()), from, unix.SEEK_DATA)
	var end int64
	if err == nil {
		end, err = unix.Seek(int(source.Fd()), start, unix.SEEK_HOLE)
	}
	if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
		return span{size, size}, nil
	}
	// The run has at least one block, even if the app has just made it a hole.
	return span{start - start%blocks.Size, min(blocks.Count(max(end, start+1))*blocks.Size, size)}, err
}

// spans compares the blocks that the ranges touch, each once.
func (c *comparison) spans(ranges []span) error {
	slices.SortFunc(ranges, func(a, b span) int { return int(a.start/blocks.Size - b.start/blocks.Size) })
	var open span
	for _, s := range ranges {
		s = span{s.start - s.start%blocks.Size, min(blocks.Count(s.end)*blocks.Size, c.f.size)}
		if s.start <= open.end {
			open.end = max(open.end, s.end)
			continue
		}
		if err := c.span(open); err != nil {
			return err
		}
		open = s
	}
	return c.span(open)
}

// span compares a range that starts at a block.
func (c *comparison) span(s span) error {
	if s.start >= s.end {
		return nil
	}
	buffer := readBuffers.Get().(*[blocks.WindowSize]byte)
	defer readBuffers.Put(buffer)
	for at := s.start; at < s.end; at += blocks.WindowSize {
		data := buffer[:min(s.end-at, blocks.WindowSize)]
		n, err := c.content.ReadAt(data, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		// A file that has shrunk meanwhile has an event, and is read again.
		clear(data[n:])
		c.cutShort = c.cutShort || n < len(data)
		c.read += int64(n)
		for i := 0; i < len(data); i += blocks.Size {
			if err := c.block(at+int64(i), data[i:min(i+blocks.Size, len(data))]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *comparison) block(offset int64, data []byte) (err error) {
	number := offset / blocks.Size
	hash := c.r.hasher.Hash(number, data)
	if offset < c.grownFrom && hash == c.f.blocks.Get(number) {
		return nil
	}
	source, at := c.stable, offset
	if source == nil {
		source = c.r.draft.spool
		at, err = c.r.draft.spool.add(data)
		if err != nil {
			return err
		}
	}
	c.f.patch.write(offset, int64(len(data)), source, at)
	c.f.patch.windows[number/blocks.PerWindow] = true
	c.f.blocks.Set(number, hash)
	if c.changed == 0 {
		c.firstChanged = offset
	}
	c.changed += int64(len(data))
	return nil
}
