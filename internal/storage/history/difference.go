package history

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"torpor/internal/storage/blocks"
	"torpor/internal/storage/sqlitewal"
)

// FirstDifference returns a path whose content differs between two points of one host, or "" if none does.
// Extended attributes are content. Times, modes and owners are not, and neither is what SQLite notes for itself when a database is opened.
// It goes by checksums, and reads at most the first window of each database.
func (p *Point) FirstDifference(ctx context.Context, later *Point) (string, error) {
	for _, it := range later.items {
		if p.find(it.Path) == nil && !later.isScaffold(it) {
			return it.Path, nil
		}
	}
	for _, it := range p.items {
		other := later.find(it.Path)
		if p.isScaffold(it) && (other == nil || later.isScaffold(other)) {
			continue
		}
		same, err := p.sameContent(ctx, p.findContent(it.Path), later, later.findContent(it.Path))
		if err != nil || !same {
			return it.Path, err
		}
	}
	return "", nil
}

// FirstRewrite is FirstDifference for the start of an app that has no SQLite database, whose schema would tell more.
// It leaves out what any start may do: to add a folder or an empty file, or to append to a file such as a log.
func (p *Point) FirstRewrite(ctx context.Context, later *Point) (string, error) {
	if slices.ContainsFunc(p.items, func(it *item) bool { return it.Database }) {
		return "", nil
	}
	for _, it := range later.items {
		empty := it.Kind == Folder || it.Kind == File && it.Size == 0
		if p.find(it.Path) == nil && !empty && !it.isTraceOfRun() {
			return it.Path, nil
		}
	}
	for _, it := range p.items {
		if it.isTraceOfRun() {
			continue
		}
		other := later.find(it.Path)
		kept, err := p.sameContent(ctx, it, later, other)
		if err == nil && !kept {
			kept, err = p.hasGrown(ctx, it, later, other)
		}
		if err != nil || !kept {
			return it.Path, err
		}
	}
	return "", nil
}

// hasGrown reports whether other is a longer file that begins with all of it.
func (p *Point) hasGrown(ctx context.Context, it *item, later *Point, other *item) (bool, error) {
	longer := other != nil && it.Kind == File && other.Kind == File && other.Size > it.Size
	if !longer || it.Xattrs != other.Xattrs || p.format == 1 || later.format == 1 {
		return false, nil
	}
	last := it.Size / blocks.WindowSize
	sums, otherSums := it.windowSums(), other.windowSums()
	for _, of := range []blocks.Sums{sums, otherSums} {
		maps.DeleteFunc(of, func(window int64, _ uint64) bool { return window >= last })
	}
	if !maps.Equal(sums, otherSums) {
		return false, nil
	}
	end, err := p.read(ctx, it, last*blocks.WindowSize, it.Size)
	if err != nil {
		return false, err
	}
	otherEnd, err := later.read(ctx, other, last*blocks.WindowSize, it.Size)
	return bytes.Equal(end, otherEnd), err
}

// npmCache gets a new log from every run of npm, such as npm start.
const npmCache = HomeFolder + "/.npm/"

// isTraceOfRun reports whether an item only shows that a program has run: it is a pid file, or in npm's cache.
func (it *item) isTraceOfRun() bool {
	return it.Kind == File && strings.HasSuffix(it.Path, ".pid") || strings.HasPrefix(it.Path+"/", npmCache)
}

// isScaffold reports whether an item has no data: it is a saved folder itself, the trace of a run, or a file that SQLite keeps for its own use.
func (p *Point) isScaffold(it *item) bool {
	if it.isTraceOfRun() {
		return true
	}
	if slices.Contains(SavedFolders, it.Path) {
		return it.Xattrs == ""
	}
	if it.Kind != File || !sqlitewal.IsSidecar(it.Path) {
		return false
	}
	main := p.find(it.Path[:strings.LastIndexByte(it.Path, '-')])
	return main != nil && (it.Size == 0 || main.Database && !strings.HasSuffix(it.Path, sqlitewal.WALSuffix))
}

func (p *Point) sameContent(ctx context.Context, it *item, later *Point, other *item) (bool, error) {
	switch {
	case other == nil || it.Kind != other.Kind || it.Xattrs != other.Xattrs:
		return false, nil
	case it.Kind != File:
		return it.Target == other.Target, nil
	case it.Size != other.Size || p.format == 1 || later.format == 1:
		// Format 1 has no checksums.
		return false, nil
	}
	sums, otherSums := it.windowSums(), other.windowSums()
	if maps.Equal(sums, otherSums) {
		return true, nil
	}
	delete(sums, 0)
	delete(otherSums, 0)
	if !it.Database || !other.Database || !maps.Equal(sums, otherSums) {
		return false, nil
	}
	start, err := p.databaseStart(ctx, it)
	if err != nil {
		return false, err
	}
	otherStart, err := later.databaseStart(ctx, other)
	return bytes.Equal(start, otherStart), err
}

// headerNotes are the ranges of a SQLite header that change with no change of data: the journal
// mode, the count of transactions, and the version of the library that wrote last.
var headerNotes = [][2]int{{18, 20}, {24, 28}, {92, 100}}

// databaseStart returns the first window of a database, with zeros for its headerNotes.
func (p *Point) databaseStart(ctx context.Context, it *item) ([]byte, error) {
	window, err := p.read(ctx, it, 0, blocks.WindowSize)
	for _, note := range headerNotes {
		clear(window[note[0]:note[1]])
	}
	return window, err
}

// read returns a range of a file, with zeros for what lies beyond its end.
func (p *Point) read(ctx context.Context, it *item, from, to int64) ([]byte, error) {
	var wanted []placed
	for _, e := range it.content.filled() {
		if part := e.from(from).upTo(to); part.length > 0 {
			wanted = append(wanted, placed{part, it})
		}
	}
	content := make([]byte, to-from)
	err := p.history.eachExtent(ctx, wanted, func(e placed, data []byte) error {
		copy(content[e.offset-from:], data)
		return nil
	})
	return content, err
}
