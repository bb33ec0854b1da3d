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
	var wanted []placed
	for _, e := range it.content.filled() {
		if e.offset < blocks.WindowSize {
			wanted = append(wanted, placed{e.upTo(blocks.WindowSize), it})
		}
	}
	window := make([]byte, blocks.WindowSize)
	err := p.history.eachExtent(ctx, wanted, func(e placed, data []byte) error {
		copy(window[e.offset:], data)
		return nil
	})
	for _, note := range headerNotes {
		clear(window[note[0]:note[1]])
	}
	return window, err
}
