package history

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/blocks"
)

// Check reads and checks everything that a restore would, and writes nothing.
func (p *Point) Check(ctx context.Context) error {
	if _, err := p.tree(); err != nil {
		return err
	}
	return p.copyContent(ctx, &meter{}, func(*item) (contentFile, error) { return nowhere{}, nil })
}

type contentFile interface {
	pageFile
	Close() error
}

type nowhere struct{}

func (nowhere) WriteAt(data []byte, _ int64) (int, error) { return len(data), nil }
func (nowhere) Truncate(int64) error                      { return nil }
func (nowhere) Close() error                              { return nil }

// tree returns the items with each folder before what it contains. A folder without
// an entry gets a private one. Nothing may lie below any other kind, so no path leads through a symlink.
func (p *Point) tree() (items []*item, err error) {
	kindAt := map[string]Kind{".": Folder}
	var needFolder func(dir string) bool
	needFolder = func(dir string) bool {
		if kind, known := kindAt[dir]; known {
			return kind == Folder
		}
		possible := needFolder(path.Dir(dir))
		kindAt[dir], items = Folder, append(items, &item{Entry: Entry{Path: dir, Kind: Folder, Mode: 0o700, ModTime: p.Time}})
		return possible
	}
	for _, it := range p.items {
		if !needFolder(path.Dir(it.Path)) {
			return nil, damaged(p.key, "%q lies below something that is not a folder", it.Path)
		}
		if p.format == 1 && it.ModTime.IsZero() {
			// In format 1, the start of year 1 means that no time was saved.
			dated := *it
			dated.ModTime = p.Time
			it = &dated
		}
		kindAt[it.Path], items = it.Kind, append(items, it)
	}
	for _, dir := range SavedFolders {
		if !hostdir.IsOptional(dir) {
			needFolder(dir)
		}
	}
	return items, nil
}

// copyContent writes every file, and checks what it wrote against the file's checksums.
func (p *Point) copyContent(ctx context.Context, copied *meter, open func(*item) (contentFile, error)) error {
	var wanted []placed
	var segments []*piece
	for _, it := range p.items {
		segments = append(segments, slices.Concat(it.segments...)...)
		for _, e := range it.content.merged() {
			wanted = append(wanted, placed{e, it})
		}
	}
	for _, e := range wanted {
		copied.total += e.length
	}
	for _, s := range segments {
		copied.total += s.size
	}

	files := &lastFile{open: open}
	sums := map[*item]blocks.Sums{}
	err := p.history.eachExtent(ctx, wanted, func(e placed, data []byte) error {
		if p.format != 1 {
			if sums[e.file] == nil {
				sums[e.file] = blocks.Sums{}
			}
			sums[e.file].Add(p.history.hasher, e.offset, data)
		}
		file, err := files.get(e.file)
		if err == nil {
			_, err = file.WriteAt(data, e.offset)
		}
		copied.add(e.length)
		return err
	})
	if err == nil {
		err = p.replayDatabases(ctx, segments, files, copied)
	}
	if err := errors.Join(err, files.close()); err != nil {
		return err
	}
	for _, it := range p.items {
		if !maps.Equal(sums[it], it.windowSums()) {
			return damaged(p.key, "the content of %q does not match its checksums", it.Path)
		}
	}
	return nil
}

// replayDatabases writes the databases of format 1, whose pieces are given in the order of the items.
func (p *Point) replayDatabases(ctx context.Context, pieces []*piece, files *lastFile, copied *meter) error {
	from := p.history.fetch(ctx, pieces)
	defer from.stop()
	from.onPiece = copied.add
	for _, it := range p.items {
		if it.segments == nil {
			continue
		}
		file, err := files.get(it)
		if err == nil {
			err = replay(from, it.segments, file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lastFile keeps one file open, since extents mostly come in the order of their files.
type lastFile struct {
	open func(*item) (contentFile, error)
	item *item
	file contentFile
}

func (l *lastFile) get(it *item) (contentFile, error) {
	if l.item == it {
		return l.file, nil
	}
	if err := l.close(); err != nil {
		return nil, err
	}
	file, err := l.open(it)
	if err == nil {
		l.item, l.file = it, file
	}
	return file, err
}

func (l *lastFile) close() error {
	if l.item == nil {
		return nil
	}
	l.item = nil
	return l.file.Close()
}
