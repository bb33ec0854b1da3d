package replica

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"

	"torpor/internal/storage/blocks"
	"torpor/internal/storage/history"
)

// share turns the patch of a file that was read from nothing into one over the
// file at the same path of the parent: it keeps only the windows whose checksums differ.
func (f *file) share(name string, parent *history.Point) {
	theirs, found := parent.Sums(name)
	if !found || f.patch.from != "" {
		return
	}
	ours := blocks.Sums(maps.Collect(f.blocks.Sums()))
	shared := newPatch(name)
	for _, sums := range []blocks.Sums{ours, theirs} {
		for window := range sums {
			if ours[window] != theirs[window] {
				shared.windows[window] = true
			}
		}
	}
	for _, window := range slices.Sorted(maps.Keys(shared.windows)) {
		shared.write(window*blocks.WindowSize, blocks.WindowSize, nil, 0)
	}
	for _, w := range f.patch.writes {
		for at, end := w.Offset, w.Offset+w.Length; at < end && w.Source != nil; {
			next := min(at-at%blocks.WindowSize+blocks.WindowSize, end)
			if shared.windows[at/blocks.WindowSize] {
				shared.write(at, next-at, w.Source, w.At+at-w.Offset)
			}
			at = next
		}
	}
	f.patch = shared
}

// Matches reports whether the file at a path below root has the content that a point has for it.
func Matches(root string, point *history.Point, hasher blocks.Hasher, name string) bool {
	want, found := point.Sums(name)
	if !found {
		return false
	}
	source, err := os.OpenInRoot(root, name)
	if err != nil {
		return false
	}
	defer func() { _ = source.Close() }()
	got, buffer := blocks.Sums{}, make([]byte, blocks.WindowSize)
	for at := int64(0); err == nil; at += blocks.WindowSize {
		var n int
		n, err = source.ReadAt(buffer, at)
		got.Add(hasher, at, buffer[:n])
	}
	return errors.Is(err, io.EOF) && maps.Equal(got, want)
}
