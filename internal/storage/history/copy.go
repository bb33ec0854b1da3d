package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"torpor/internal/core/claim"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/xattr"
	"torpor/internal/storage/blocks"
)

// Copy is a local folder that is brought to points of one history. It serves a
// restore, a wake from the store, the copy ahead of a move, and a standby.
//
// The folder may hold anything: nothing, part of a point, or an old or damaged
// copy. A file is believed only as far as its content matches the point's
// checksums. What is known of that is kept in memory alone, and only for as long as
// the file's stamp stays the same. One goroutine at a time may use a Copy.
type Copy struct {
	// Dir contains the saved folders. It must exist.
	Dir string
	// Owner is the host's own user. If it is set, each entry is given its saved owner, or else this one.
	Owner *Owner
	// Seeds lists, by saved folder, other folders that may have some of its content. They are only read.
	Seeds map[string][]string

	history *History
	known   map[string]*Known
	indexes indexCache
}

// Owner is a user and a group on the disk.
type Owner = hostdir.Owner

// Known is a file of a copy as Bring left it. The names of one file share it.
type Known struct {
	Stamp  disk.Stamp
	Blocks *blocks.Table
	mode   fs.FileMode
	owner  hostdir.SavedOwner
	xattrs xattr.Set
	// content is where the file's bytes came from.
	content []extent[*piece]
}

// Matches reports whether the file has the size, mode, owner, extended attributes and content that a point has at a path.
// After a Bring that failed, a copy has files of several points.
func (k *Known) Matches(p *Point, path string) bool {
	it := p.findContent(path)
	if it == nil || it.Kind != File || p.format == 1 {
		return false
	}
	return it.Size == k.Stamp.Size && it.Mode == k.mode && it.Owner == k.owner && it.Xattrs == k.xattrs && hasSums(k.Blocks, it)
}

// Copy returns a copy in dir, of which nothing is known yet.
func (h *History) Copy(dir string) *Copy {
	return &Copy{Dir: dir, history: h, known: map[string]*Known{}, indexes: indexCache{}}
}

// Newest is History.Newest, but reads only the rounds that the last call did not.
func (c *Copy) Newest(ctx context.Context, floor claim.Position) (*Point, error) {
	return c.history.newest(ctx, floor, c.indexes)
}

// Release hands over what is known of the files, by path. The copy forgets it.
func (c *Copy) Release() map[string]*Known {
	known := c.known
	c.known = map[string]*Known{}
	return known
}

// Restore makes the point's saved folders in dir, which must not have any yet. progress may be nil.
func (p *Point) Restore(ctx context.Context, dir string, progress func(done, total int64)) error {
	for _, name := range SavedFolders {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return pathError("restore to", filepath.Join(dir, name), fs.ErrExist)
		}
	}
	_, err := p.history.Copy(dir).Bring(ctx, p, progress)
	return err
}

// Bring makes the saved folders equal to a point, and returns the bytes that it had to fetch.
// It flushes nothing. After an error it may be called again, and keeps what has arrived. progress may be nil.
func (c *Copy) Bring(ctx context.Context, p *Point, progress func(done, total int64)) (fetched int64, err error) {
	fetched, err = c.bring(ctx, p, progress)
	if errors.Is(err, errMisled) {
		// The second try reads the files that did not come out right.
		var more int64
		more, err = c.bring(ctx, p, progress)
		fetched += more
	}
	if err != nil {
		return fetched, fmt.Errorf("restore point %s: %w", p.Position, err)
	}
	return fetched, nil
}

// errMisled says that a file was not as it was known to be.
var errMisled = errors.New("a file of the local copy changed while it was brought up to date")

// bringing is one call of Bring.
type bringing struct {
	*Copy
	point   *Point
	folders *folders
	// canceled ends the reading of a large file once the caller has given up.
	canceled func() error
	// wanted is what must be fetched, and open the files that wait for some of it.
	wanted []placed
	open   map[*item]*filling
	last   *filling
	misled bool
	// links counts the hard links that are in place, by the path of their file.
	links map[string]int
}

func (c *Copy) bring(ctx context.Context, p *Point, progress func(done, total int64)) (fetched int64, err error) {
	items, err := p.tree()
	if err != nil {
		return 0, err
	}
	if p.format == 1 {
		return c.replace(ctx, p, items, progress)
	}
	b, err := c.begin(ctx, p)
	if err != nil {
		return 0, err
	}
	defer b.end()
	if err := b.arrange(ctx, items); err != nil {
		return 0, err
	}
	copied := &meter{report: progress}
	for _, e := range b.wanted {
		copied.total += e.length
	}
	err = c.history.eachExtent(ctx, b.wanted, func(e placed, data []byte) error {
		copied.add(e.length)
		return b.write(e, data)
	})
	if err == nil && b.misled {
		err = errMisled
	}
	if err == nil {
		err = b.makeLinks(items)
	}
	if err == nil {
		err = b.finishFolders(items)
	}
	return copied.done, err
}

func (c *Copy) begin(ctx context.Context, p *Point) (*bringing, error) {
	root, err := os.Open(c.Dir)
	if err != nil {
		return nil, err
	}
	return &bringing{Copy: c, point: p, canceled: ctx.Err, folders: &folders{open: []folder{{".", root}}}, open: map[*item]*filling{}, links: map[string]int{}}, nil
}

func (b *bringing) end() {
	if b.last != nil {
		_ = b.last.close() // an earlier error is the one to report
	}
	b.folders.close()
}

// replace restores a point of format 1 from nothing, since that has no checksums to compare files with.
func (c *Copy) replace(ctx context.Context, p *Point, items []*item, progress func(done, total int64)) (fetched int64, err error) {
	clear(c.known)
	for _, name := range SavedFolders {
		if err := disk.RemoveAll(filepath.Join(c.Dir, name)); err != nil {
			return 0, err
		}
	}
	b, err := c.begin(ctx, p)
	if err != nil {
		return 0, err
	}
	defer b.end()
	for _, it := range items {
		if err := errors.Join(ctx.Err(), b.create(it)); err != nil {
			return 0, err
		}
	}
	copied := &meter{report: progress}
	err = p.copyContent(ctx, copied, func(it *item) (contentFile, error) { return b.folders.openFile(it.Path, os.O_WRONLY) })
	for i := 0; err == nil && i < len(items); i++ {
		if items[i].Kind == File {
			err = b.setAttributes(items[i])
		}
	}
	if err == nil {
		err = b.finishFolders(items)
	}
	return copied.done, err
}
