package history

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/storage/blocks"
)

// filling is a file of a copy that is being brought up to date.
type filling struct {
	item   *item
	blocks *blocks.Table
	// file is open while the last write was to it. Until exists is set, opening makes it.
	file   *os.File
	exists bool
	// missing counts the bytes that have yet to arrive.
	missing int64
	// trusting is set if some of the content was not read, but known.
	trusting bool
	// reused is set if the file was in the copy before, and so may have extended attributes.
	reused bool
}

func (f *filling) close() error {
	file := f.file
	f.file = nil
	if file == nil {
		return nil
	}
	return file.Close()
}

// use opens a file, and closes the one that was used before it.
func (b *bringing) use(f *filling) (err error) {
	if f.file != nil {
		return nil
	}
	if b.last != nil {
		if err := b.last.close(); err != nil {
			return err
		}
	}
	flags := os.O_RDWR
	if !f.exists {
		flags |= os.O_CREATE | os.O_EXCL
	}
	f.file, err = b.folders.openFile(f.item.Path, flags)
	b.last = f
	if err != nil || f.exists {
		return err
	}
	f.exists = true
	if f.missing == f.item.Size {
		return nil // the writes give it its size
	}
	return f.file.Truncate(f.item.Size)
}

// planNew plans for a file that the copy lacks, unless a seed has some of it.
func (b *bringing) planNew(it *item) error {
	delete(b.known, it.Path)
	f := &filling{item: it, blocks: &blocks.Table{}}
	seeded, err := b.seed(f)
	switch {
	case err != nil:
		return err
	case seeded:
		return b.planWindows(f, nil)
	}
	for _, e := range it.content.merged() {
		b.want(f, e)
	}
	return b.finishIfWhole(f)
}

// seed starts a file with those windows of a seed's that are right.
func (b *bringing) seed(f *filling) (seeded bool, err error) {
	top, rest, _ := strings.Cut(f.item.Path, "/")
	for _, dir := range b.Seeds[top] {
		source, err := openRegular(dir, rest)
		if err != nil {
			continue
		}
		sums := f.item.windowSums()
		err = b.use(f)
		if err == nil {
			err = b.eachWindow(source, f.item.Size, func(offset int64, data []byte) error {
				found := blocks.Sums{}
				found.Add(b.history.hasher, offset, data)
				if window := offset / blocks.WindowSize; found[window] != sums[window] {
					return nil
				}
				return b.putExtents(f, offset, data)
			})
		}
		return true, errors.Join(err, source.Close())
	}
	return false, nil
}

// putExtents writes the parts of a window that are no holes in the point.
func (b *bringing) putExtents(f *filling, offset int64, data []byte) error {
	content := f.item.content.merged()
	end := offset + int64(len(data))
	for _, e := range content[firstEndingAfter(content, offset):] {
		if e.offset >= end {
			break
		}
		e = e.from(offset).upTo(end)
		if err := b.put(f, e.offset, data[e.offset-offset:][:e.length]); err != nil {
			return err
		}
	}
	return nil
}

func openRegular(dir, name string) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	// An app may be running in a seed, and may put a pipe in the file's place.
	file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(os.ErrNotExist, err, file.Close())
	}
	return file, nil
}

// eachWindow reads the windows of a file, up to size, that are not all hole.
func (b *bringing) eachWindow(source *os.File, size int64, visit func(offset int64, data []byte) error) error {
	buffer := borrow(blocks.WindowSize)
	defer buffer.release()
	for at := int64(0); at < size; at += blocks.WindowSize {
		if err := b.canceled(); err != nil {
			return err
		}
		next, err := unix.Seek(int(source.Fd()), at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && next >= size {
			return nil
		}
		if err != nil {
			return err
		}
		at = next - next%blocks.WindowSize
		data := buffer.bytes[:min(size-at, blocks.WindowSize)]
		n, err := source.ReadAt(data, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		clear(data[n:])
		if err := visit(at, data); err != nil {
			return err
		}
	}
	return nil
}

// planUpdate plans for a file that the copy has in some state.
func (b *bringing) planUpdate(it *item, stat *unix.Stat_t) (err error) {
	known := b.known[it.Path]
	if known != nil && known.Stamp != disk.StampOf(stat) {
		known = nil
	}
	if known != nil && stat.Size == it.Size && b.hasAttributes(it, stat) && known.xattrs == it.Xattrs && hasSums(known.Blocks, it) {
		known.owner, known.content = it.Owner, it.content.merged()
		return nil
	}
	delete(b.known, it.Path)
	f := &filling{item: it, blocks: &blocks.Table{}, exists: true, reused: true, trusting: known != nil}
	if stat.Mode&0o600 != 0o600 {
		err = b.folders.chmod(it.Path, 0o600)
	}
	if err == nil {
		err = b.use(f)
	}
	if err == nil && stat.Size != it.Size {
		err = f.file.Truncate(it.Size)
	}
	switch {
	case err != nil:
	case known == nil:
		err = b.eachWindow(f.file, it.Size, func(offset int64, data []byte) error {
			b.hash(f, offset, data)
			return nil
		})
	default:
		f.blocks = known.Blocks
		err = b.cut(f, stat.Size)
	}
	if err != nil {
		return err
	}
	return b.planWindows(f, known)
}

// cut brings the hashes of a file that has shrunk in line.
func (b *bringing) cut(f *filling, oldSize int64) error {
	size := f.item.Size
	if size >= oldSize {
		return nil
	}
	f.blocks.Clear(size/blocks.Size, blocks.Count(oldSize))
	last := make([]byte, size%blocks.Size)
	_, err := f.file.ReadAt(last, size-int64(len(last)))
	b.hash(f, size-int64(len(last)), last)
	return err
}

func hasSums(table *blocks.Table, it *item) bool {
	sums := it.sums.merged()
	for window, sum := range table.Sums() {
		if len(sums) == 0 || sums[0].offset != window || sums[0].source != sum {
			return false
		}
		sums = sums[1:]
	}
	return len(sums) == 0
}

// planWindows asks for the windows whose checksums differ. If it is known where
// the file's content came from, it asks only for the blocks in them that now lie elsewhere.
func (b *bringing) planWindows(f *filling, known *Known) error {
	want, have := f.item.windowSums(), blocks.Sums(maps.Collect(f.blocks.Sums()))
	differing := maps.Clone(have)
	maps.Copy(differing, want)
	content := f.item.content.merged()
	for _, window := range slices.Sorted(maps.Keys(differing)) {
		if want[window] == have[window] {
			continue
		}
		for at := window * blocks.WindowSize; at < min((window+1)*blocks.WindowSize, f.item.Size); at += blocks.Size {
			e := extentInBlock(content, at)
			switch {
			case e.isHole():
				if err := b.punch(f, at); err != nil {
					return err
				}
			case known != nil && samePlace(e, extentInBlock(known.content, at)):
			default:
				// An extent may end within its block, where the file once ended.
				if e.length < min(blocks.Size, f.item.Size-at) {
					if err := b.punch(f, at); err != nil {
						return err
					}
				}
				b.want(f, e)
			}
		}
	}
	return b.finishIfWhole(f)
}

func firstEndingAfter(content []extent[*piece], offset int64) int {
	return sort.Search(len(content), func(i int) bool { return content[i].end() > offset })
}

// extentInBlock returns the part of the content that is in the block at offset.
func extentInBlock(content []extent[*piece], offset int64) extent[*piece] {
	if i := firstEndingAfter(content, offset); i < len(content) && content[i].offset <= offset {
		return content[i].from(offset).upTo(offset + blocks.Size)
	}
	return extent[*piece]{offset: offset, length: blocks.Size}
}

func samePlace(a, b extent[*piece]) bool {
	return !b.isHole() && byLocation(a.source, b.source) == 0 && a.skip == b.skip && a.length == b.length
}

func (b *bringing) punch(f *filling, offset int64) error {
	if f.blocks.Get(offset/blocks.Size) == 0 {
		return nil
	}
	f.blocks.Set(offset/blocks.Size, 0)
	return pathError("make a hole in", f.item.Path, unix.Fallocate(int(f.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, blocks.Size))
}

// want adds an extent to what must be fetched.
func (b *bringing) want(f *filling, e extent[*piece]) {
	b.open[f.item] = f
	f.missing += e.length
	if n := len(b.wanted) - 1; n >= 0 {
		last := &b.wanted[n]
		if last.file == f.item && last.source == e.source && last.end() == e.offset && last.skip+last.length == e.skip {
			last.length += e.length
			return
		}
	}
	b.wanted = append(b.wanted, placed{e, f.item})
}

// write takes an extent that has arrived.
func (b *bringing) write(e placed, data []byte) error {
	f := b.open[e.file]
	if err := b.put(f, e.offset, data); err != nil {
		return err
	}
	f.missing -= e.length
	return b.finishIfWhole(f)
}

func (b *bringing) put(f *filling, offset int64, data []byte) error {
	if err := b.use(f); err != nil {
		return err
	}
	b.hash(f, offset, data)
	_, err := f.file.WriteAt(data, offset)
	return err
}

func (b *bringing) hash(f *filling, offset int64, data []byte) {
	number := offset / blocks.Size
	for block := range slices.Chunk(data, blocks.Size) {
		f.blocks.Set(number, b.history.hasher.Hash(number, block))
		number++
	}
}

// finishIfWhole checks a file that has all its content against the point's checksums, and sets its attributes.
func (b *bringing) finishIfWhole(f *filling) error {
	if f.missing > 0 {
		return nil
	}
	delete(b.open, f.item)
	err := b.use(f)
	if err == nil && (f.reused || f.item.Xattrs != "") {
		err = writeXattrs(f.file, f.item)
	}
	if err := errors.Join(err, f.close()); err != nil {
		return err
	}
	if !hasSums(f.blocks, f.item) && f.trusting {
		b.misled = true
		return nil
	}
	if !hasSums(f.blocks, f.item) {
		return damaged(b.point.key, "the content of %q does not match its checksums", f.item.Path)
	}
	if err := b.setAttributes(f.item); err != nil {
		return err
	}
	stat, _, err := b.folders.lstat(f.item.Path)
	if err == nil {
		b.known[f.item.Path] = &Known{
			Stamp: disk.StampOf(&stat), Blocks: f.blocks, content: f.item.content.merged(),
			mode: f.item.Mode, owner: f.item.Owner, xattrs: f.item.Xattrs,
		}
	}
	return err
}
