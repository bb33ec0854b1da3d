//go:build !race

package sharing

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"torpor/internal/storage/blocks"
	"torpor/internal/storage/history"
)

// files is a copy of the host's data, by path.
type files map[string]string

func sumsOf(content string) blocks.Sums {
	sums := blocks.Sums{}
	sums.Add(blocks.NewHasher(incarnation), 0, []byte(content))
	return sums
}

// hasFile reports whether a point, which may be nil, has that content at the path.
func hasFile(point *history.Point, path, content string) bool {
	if point == nil {
		return false
	}
	sums, found := point.Sums(path)
	return found && maps.Equal(sums, sumsOf(content))
}

func wholeFile(path, content string) history.Change {
	size := int64(len(content))
	return history.Change{
		Entry:  history.Entry{Path: path, Kind: history.File, Mode: 0o600, Size: size},
		Writes: []history.Write{{Length: size, Source: strings.NewReader(content)}},
		Sums:   sumsOf(content),
	}
}

// changeAFile plays the app.
func (n *node) changeAFile() history.Change {
	path := fmt.Sprint(history.DataFolder, "/f", n.rng.IntN(5))
	if n.rng.IntN(6) == 0 {
		delete(n.local, path)
		return history.Change{Entry: history.Entry{Path: path}, Remove: true}
	}
	// Sizes vary widely, so that compaction leaves some packs where they are.
	var content strings.Builder
	for range 1 << n.rng.IntN(8) {
		fmt.Fprintf(&content, "%016x", n.rng.Uint64())
	}
	n.local[path] = content.String()
	return wholeFile(path, n.local[path])
}

// firstChanges lists the local copy, and shares each file that the parent has.
func (n *node) firstChanges(parent *history.Point) (changes []history.Change) {
	for _, path := range slices.Sorted(maps.Keys(n.local)) {
		change := wholeFile(path, n.local[path])
		if hasFile(parent, path, n.local[path]) {
			change = history.Change{Entry: change.Entry, From: path}
			n.tally["shared files"]++
		}
		changes = append(changes, change)
	}
	return changes
}

// bringTo keeps the local files that match the point's checksums, and takes the others from the store.
func (n *node) bringTo(ctx context.Context, point *history.Point) error {
	brought := files{}
	var missing []string
	for entry := range point.Entries() {
		if hasFile(point, entry.Path, n.local[entry.Path]) {
			brought[entry.Path] = n.local[entry.Path]
			n.tally["files kept from an earlier copy"]++
		} else {
			missing = append(missing, entry.Path)
		}
	}
	if len(missing) > 0 {
		if err := n.download(ctx, point, missing, brought); err != nil {
			return err
		}
	}
	if !maps.Equal(brought, n.points[point.Position].files) {
		n.fail("wrong copy: %s has other files than point %s", n.self.Node, point.Position)
	}
	n.local = brought
	return nil
}

func (n *node) download(ctx context.Context, point *history.Point, paths []string, into files) error {
	dir, err := os.MkdirTemp(n.scratch, "")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := point.Restore(ctx, dir, nil); err != nil {
		return err
	}
	for _, path := range paths {
		content, err := os.ReadFile(filepath.Join(dir, path))
		if err != nil {
			return err
		}
		into[path] = string(content)
	}
	return nil
}
