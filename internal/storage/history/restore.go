package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
)

// Restore writes the point into dir, which exists and is empty, and makes it
// durable. After an error dir contains part of it. progress may be nil.
func (p *Point) Restore(ctx context.Context, dir string, progress func(done, total int64)) error {
	items, err := p.tree()
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	err = createTree(ctx, root, items)
	if err == nil {
		err = p.copyContent(ctx, progress, func(it *item) (contentFile, error) {
			return root.OpenFile(it.path, os.O_WRONLY, 0)
		})
	}
	if err == nil {
		err = finishTree(ctx, root, items)
	}
	if err != nil {
		return fmt.Errorf("restore point %s: %w", p.Position, err)
	}
	return nil
}

// Check reads and checks everything that a restore would, and writes nothing.
func (p *Point) Check(ctx context.Context) error {
	if _, err := p.tree(); err != nil {
		return err
	}
	return p.copyContent(ctx, nil, func(*item) (contentFile, error) { return nowhere{}, nil })
}

type contentFile interface {
	pageFile
	Close() error
}

type nowhere struct{}

func (nowhere) WriteAt(data []byte, _ int64) (int, error) { return len(data), nil }
func (nowhere) Truncate(int64) error                      { return nil }
func (nowhere) Close() error                              { return nil }

// tree returns the items with the top folder first and each folder before what
// it contains. A folder without an entry gets a private one. Nothing may lie below
// any other kind, so no path leads through a symlink.
func (p *Point) tree() ([]*item, error) {
	top := &item{path: ".", kind: Folder}
	items := []*item{top}
	kindAt := map[string]Kind{".": Folder}
	var needFolder func(dir string) bool
	needFolder = func(dir string) bool {
		if kind, known := kindAt[dir]; known {
			return kind == Folder
		}
		possible := needFolder(path.Dir(dir))
		kindAt[dir], items = Folder, append(items, &item{path: dir, kind: Folder, mode: 0o700})
		return possible
	}
	for _, it := range p.items {
		if it.path == "." {
			*top = *it
			continue
		}
		if !needFolder(path.Dir(it.path)) {
			return nil, damaged(p.key, "%q lies below something that is not a folder", it.path)
		}
		kindAt[it.path], items = it.kind, append(items, it)
	}
	return items, nil
}

// block is a piece and its place in a file.
type block struct {
	stored
	file   *item
	offset int64
}

// copyContent fetches files' pieces in the order in which they are stored, so
// that a pack takes a call or two however many files it contains.
func (p *Point) copyContent(ctx context.Context, progress func(done, total int64), open func(*item) (contentFile, error)) error {
	var blocks []block
	var databases []*item
	for _, it := range p.items {
		if it.kind == Database {
			databases = append(databases, it)
			continue
		}
		var offset int64
		for piece := range it.pieces {
			blocks = append(blocks, block{*piece, it, offset})
			offset += int64(piece.Size)
		}
	}
	slices.SortFunc(blocks, func(a, b block) int { return byLocation(a.stored, b.stored) })
	slices.SortFunc(databases, func(a, b *item) int { return byLocation(a.runs[0][0], b.runs[0][0]) })
	var pieces []stored
	for _, b := range blocks {
		pieces = append(pieces, b.stored)
	}
	for _, it := range databases {
		for piece := range it.pieces {
			pieces = append(pieces, *piece)
		}
	}
	from := p.history.fetch(ctx, pieces)
	defer from.stop()
	from.onPiece = (&meter{report: progress, total: sizeOf(pieces)}).add

	write := func(it *item, fill func(contentFile) error) error {
		file, err := open(it)
		if err != nil {
			return err
		}
		return errors.Join(fill(file), file.Close())
	}
	for _, b := range blocks {
		data, err := from.next()
		if err != nil {
			return err
		}
		if err := write(b.file, func(file contentFile) error {
			_, err := file.WriteAt(data, b.offset)
			return err
		}); err != nil {
			return err
		}
	}
	for _, it := range databases {
		if err := write(it, func(file contentFile) error { return replay(from, it.runs, file) }); err != nil {
			return err
		}
	}
	return nil
}
