package history

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/xattr"
	"torpor/internal/storage/blocks"
	"torpor/internal/storage/store/storetest"
)

// metered counts the bytes that are downloaded, and can cut each download short.
type metered struct {
	*memory
	downloaded atomic.Int64
	cutAfter   int64
}

func (m *metered) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	body, err := m.memory.Get(ctx, key, offset, length)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(body)
	var rest io.Reader = strings.NewReader("")
	if m.cutAfter > 0 && int64(len(data)) > m.cutAfter {
		data, rest = data[:m.cutAfter], iotest.ErrReader(errInjected)
	}
	m.downloaded.Add(int64(len(data)))
	return io.NopCloser(io.MultiReader(bytes.NewReader(data), rest)), err
}

// removableDir is a temporary folder that may be left with any modes in it.
func removableDir(t *testing.T) string {
	dir := t.TempDir()
	t.Cleanup(func() { ok(t, disk.RemoveAll(dir)) })
	return dir
}

// describeTree returns the kind, mode, time and content of everything below dir.
func describeTree(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	ok(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		found[path[len(dir)+1:]] = describeName(info.Mode(), info.ModTime(), target, content)
		return err
	}))
	return found
}

func describeName(mode fs.FileMode, when time.Time, target string, content []byte) string {
	return fmt.Sprintf("%s %d %q %d %x", mode, when.UnixNano(), target, len(content), sha256.Sum256(content))
}

// wantCopy compares a copy with the model's content and the point's entries.
func wantCopy(t *testing.T, c *Copy, point *Point, want contents) {
	t.Helper()
	items, err := point.tree()
	ok(t, err)
	got := describeTree(t, c.Dir)
	kinds := map[Kind]fs.FileMode{Folder: fs.ModeDir, Symlink: fs.ModeSymlink}
	files, firstNames := 0, map[uint64]string{}
	for _, it := range items {
		first := cmp.Or(point.findContent(it.Path), it)
		expected := describeName(kinds[it.Kind]|first.Mode, first.ModTime, it.Target, want[strings.TrimPrefix(it.Path, inData)])
		if got[it.Path] != expected {
			t.Fatalf("at %s, %s is\n%s, want\n%s", point.Position, it.Path, got[it.Path], expected)
		}
		delete(got, it.Path)
		if it.Kind != Symlink {
			wantXattrs(t, filepath.Join(c.Dir, it.Path), first.Xattrs)
		}
		if it.Kind == File {
			files++
			var stat unix.Stat_t
			ok(t, unix.Stat(filepath.Join(c.Dir, it.Path), &stat))
			firstNames[stat.Ino] = cmp.Or(firstNames[stat.Ino], it.Path)
			if firstNames[stat.Ino] != first.Path {
				t.Fatalf("at %s, %s is a name of %s, want %s", point.Position, it.Path, firstNames[stat.Ino], first.Path)
			}
			wantHoles(t, filepath.Join(c.Dir, it.Path), want[strings.TrimPrefix(it.Path, inData)])
		}
	}
	if len(got) > 0 || files != len(want) || len(c.known) != files {
		t.Fatalf("at %s: %d files of %d, %d known, and too much: %v", point.Position, files, len(want), len(c.known), got)
	}
	for name, known := range c.known {
		if !known.Matches(point, name) {
			t.Fatalf("what is known of %s is not point %s", name, point.Position)
		}
	}
}

func wantXattrs(t *testing.T, path string, want xattr.Set) {
	t.Helper()
	file, err := os.Open(path)
	ok(t, err)
	got, err := xattr.Read(file)
	ok(t, errors.Join(err, file.Close()))
	if got != want {
		t.Fatalf("%s has the attributes %q, want %q", path, got, want)
	}
}

// wantHoles allows some disk beyond the blocks with content, for the file system's own records.
func wantHoles(t *testing.T, path string, content []byte) {
	t.Helper()
	allowed := int64(64 << 10)
	for at := 0; at < len(content); at += blocks.Size {
		if paddedBlock(content, at) != [blocks.Size]byte{} {
			allowed += blocks.Size
		}
	}
	var stat unix.Stat_t
	ok(t, unix.Stat(path, &stat))
	if stat.Blocks*512 > allowed {
		t.Fatalf("%s takes %d bytes of disk, and may take %d", path, stat.Blocks*512, allowed)
	}
}

// overwrite changes bytes of a file, and keeps its time.
func overwrite(t *testing.T, path string, at int64, data []byte) {
	t.Helper()
	var before, after unix.Stat_t
	ok(t, unix.Stat(path, &before))
	ok(t, os.Chmod(path, 0o600))
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	ok(t, err)
	_, err = file.WriteAt(data, at)
	ok(t, errors.Join(err, file.Chmod(FileMode(before.Mode)), file.Close()))
	// With coarse times, a change shows in the stamp only from the clock's next tick.
	for after = before; after.Ctim == before.Ctim; {
		ok(t, unix.UtimesNano(path, []unix.Timespec{before.Atim, before.Mtim}))
		ok(t, unix.Stat(path, &after))
	}
}

// copyWorld is a history with all its points, and a copy that is brought to one after another.
type copyWorld struct {
	*writer
	points  []*Point
	states  []contents
	copy    *Copy
	outside string
}

var copyNames = []string{"a", "b", "dir/a", "dir/b", "dir/deep/a"}

func (w *copyWorld) changeFile(name string) {
	old := w.saved[name]
	data, at := bytes.Clone(old), w.rng.IntN(len(old)+1)
	switch w.rng.IntN(12) {
	case 0:
		data = noise(w.rng, w.rng.IntN(20_000))
	case 1:
		data = slices.Concat(w.pages(w.rng.IntN(3*blocks.PerWindow)), noise(w.rng, w.rng.IntN(100)))
	case 2:
		data = append(data, noise(w.rng, w.rng.IntN(5000))...)
	case 3:
		copy(data[at:], noise(w.rng, 50))
	case 4:
		clear(data[at:min(len(data), at+w.rng.IntN(2*blocks.WindowSize))])
	case 5:
		data = data[:at]
	case 6:
		data = slices.Concat(data, make([]byte, w.rng.IntN(2*blocks.WindowSize)), noise(w.rng, w.rng.IntN(2)))
	case 7:
		w.remove(name)
		return
	case 8, 9, 10:
		data = w.folder[copyNames[w.rng.IntN(len(copyNames))]]
	}
	w.file(name, data)
	w.next.Changes[w.changed[inData+name]].Mode = []fs.FileMode{0o644, 0o400, 0o755}[w.rng.IntN(3)]
	w.next.Changes[w.changed[inData+name]].Xattrs = xattrsFor(w.rng.Int64N(4))
}

// changeKind makes one path a file, a folder or a symlink in turn.
func (w *copyWorld) changeKind() {
	w.remove("turns")
	entry := Entry{Path: inData + "turns", Kind: Folder, Mode: 0o550, ModTime: w.now}
	switch w.rng.IntN(3) {
	case 0:
		w.file("turns", noise(w.rng, 100))
		return
	case 1:
		entry.Kind, entry.Mode, entry.Target = Symlink, 0o777, w.outside+[]string{"", "/a"}[w.rng.IntN(2)]
	default:
		entry.Xattrs = xattrsFor(w.rng.Int64N(4))
	}
	w.change(Change{Entry: entry})
}

func (w *copyWorld) advance() {
	w.now = w.now.Add(time.Duration(w.rng.IntN(2)) * time.Second)
	if w.Round > 0 && w.rng.IntN(8) == 0 {
		w.branch(w.Epoch+1, w.folder)
		defer w.markLive("test")
	}
	for _, i := range w.rng.Perm(len(copyNames))[:3] {
		w.changeFile(copyNames[i])
	}
	w.changeKind()
	w.save()
	point, err := w.copy.Newest(w.t.Context(), w.Position)
	ok(w.t, err)
	w.points, w.states = append(w.points, point), append(w.states, maps.Clone(w.folder))
}

// compact leaves every object in the store, so that the points from before it can still be fetched.
func (w *copyWorld) compact(m *memory) {
	before := m.snapshot()
	w.tidy(0)
	point, err := w.copy.Newest(w.t.Context(), w.Position)
	ok(w.t, err)
	w.points, w.states = append(w.points, point), append(w.states, maps.Clone(w.folder))
	maps.Copy(m.objects, before)
}

func (w *copyWorld) damage() {
	t := w.t
	var paths []string
	ok(t, filepath.WalkDir(w.copy.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, 0o700)
		}
		paths = append(paths, path)
		return err
	}))
	if len(paths) == 1 {
		return
	}
	path := paths[1+w.rng.IntN(len(paths)-1)]
	info, err := os.Lstat(path)
	ok(t, err)
	switch choice := w.rng.IntN(10); {
	case choice < 3 && info.Mode().IsRegular() && info.Size() > 0:
		overwrite(t, path, w.rng.Int64N(info.Size()), noise(w.rng, 1))
	case choice < 5 && info.Mode().IsRegular():
		ok(t, os.Chmod(path, 0o600))
		ok(t, os.Truncate(path, w.rng.Int64N(2*info.Size()+1)))
	case choice < 5 && info.IsDir():
		ok(t, os.MkdirAll(filepath.Join(path, "extra/below"), 0o700))
		ok(t, os.Chmod(filepath.Join(path, "extra"), 0))
	case choice == 5 && info.Mode()&fs.ModeSymlink == 0:
		ok(t, unix.Chmod(path, []uint32{0, 0o200, 0o7777}[w.rng.IntN(3)]))
	case choice == 6 && !info.IsDir():
		ok(t, os.Link(path, filepath.Join(w.outside, fmt.Sprint("link", w.rng.Uint64()))))
	case choice == 7:
		ok(t, disk.RemoveAll(path))
		ok(t, os.Symlink(w.outside, path))
	case choice == 8:
		ok(t, disk.RemoveAll(path))
		ok(t, unix.Mkfifo(path, 0o600))
	default:
		ok(t, disk.RemoveAll(path))
	}
}

// countdown is a context that is canceled once it has been asked often enough.
type countdown struct {
	context.Context
	left atomic.Int64
}

func (c *countdown) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

// interrupt stops a Bring among the names, or among the downloads.
func (w *copyWorld) interrupt(point *Point) {
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	counted := &countdown{Context: ctx}
	counted.left.Store(w.rng.Int64N(30))
	_, err := w.copy.Bring(counted, point, func(_, _ int64) { cancel() })
	if !errors.Is(err, context.Canceled) {
		ok(w.t, err)
	}
}

func (w *copyWorld) seedFrom(point *Point) {
	dir := removableDir(w.t)
	ok(w.t, point.Restore(w.t.Context(), dir, nil))
	ok(w.t, os.Rename(filepath.Join(dir, DataFolder), filepath.Join(w.outside, fmt.Sprint("seed", w.rng.Uint64()))))
	found, err := filepath.Glob(filepath.Join(w.outside, "seed*"))
	ok(w.t, err)
	w.copy.Seeds = map[string][]string{DataFolder: found}
	ok(w.t, disk.RemoveAll(filepath.Join(w.copy.Dir, DataFolder)))
}

func TestACopyInAnyStateIsBroughtToExactlyThePoint(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newMemory()
			w := &copyWorld{writer: newWriter(t, m), outside: removableDir(t)}
			w.rng, w.copy = rand.New(rand.NewPCG(seed, 3)), w.h.Copy(removableDir(t))
			w.linking = true
			ok(t, os.WriteFile(filepath.Join(w.outside, "a"), []byte("not the copy's"), 0o640))
			w.advance()
			w.markLive("test")
			for range 25 {
				w.advance()
				switch w.rng.IntN(12) {
				case 0, 1:
					w.compact(m)
				case 2, 3:
					w.interrupt(w.points[w.rng.IntN(len(w.points))])
				case 4:
					w.seedFrom(w.points[w.rng.IntN(len(w.points))])
				case 5:
					w.copy.Release()
				}
				if w.rng.IntN(2) == 0 {
					w.damage()
				}
				target := len(w.points) - 1
				if w.rng.IntN(3) == 0 {
					target = w.rng.IntN(len(w.points))
				}
				outside := describeTree(t, w.outside)
				_, err := w.copy.Bring(t.Context(), w.points[target], nil)
				ok(t, err)
				wantCopy(t, w.copy, w.points[target], w.states[target])
				if !maps.Equal(outside, describeTree(t, w.outside)) {
					t.Fatal("something outside the copy has changed")
				}
			}
		})
	}
}

func TestACopyFetchesOnlyWhatDiffers(t *testing.T) {
	const size = 12 << 20
	s := &metered{memory: newMemory()}
	w := newWriter(t, s)
	w.file("app.db", noise(w.rng, size))
	w.save()
	c := w.h.Copy(t.TempDir())
	bring := func(what string, mostWritten, mostDownloaded int64) {
		t.Helper()
		point := w.newest()
		s.downloaded.Store(0)
		written, err := c.Bring(t.Context(), point, nil)
		ok(t, err)
		if written > mostWritten || s.downloaded.Load() > mostDownloaded {
			t.Errorf("%s: wrote %d bytes, and downloaded %d", what, written, s.downloaded.Load())
		}
		wantCopy(t, c, point, w.folder)
	}
	const onePiece = maxPiece + 1000

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	arrived, err := c.Bring(ctx, w.newest(), func(done, _ int64) {
		if done > size/2 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) || arrived >= size {
		t.Fatalf("%d bytes arrived: %v", arrived, err)
	}
	bring("after an interruption", size-arrived, size-arrived+1000)
	bring("with no change", 0, 0)
	w.scribble("app.db")
	w.save()
	bring("one changed block", blocks.Size, 2*blocks.Size)
	overwrite(t, filepath.Join(c.Dir, "data/app.db"), 5<<20, []byte("damage"))
	bring("one damaged block", blocks.WindowSize, onePiece)
	c = w.h.Copy(c.Dir)
	bring("after a restart", 0, 0)

	seed := filepath.Join(c.Dir, DataFolder)
	c = w.h.Copy(t.TempDir())
	c.Seeds = map[string][]string{DataFolder: {seed}}
	w.scribble("app.db")
	w.save()
	bring("from a seed", blocks.WindowSize, onePiece+3*blocks.Size)
}

func TestACopyUpdatesAFileWithSeveralNamesInPlace(t *testing.T) {
	w := newWriter(t, newMemory())
	w.linking = true
	c, data := w.h.Copy(t.TempDir()), noise(w.rng, 1<<20)
	for _, most := range []int64{1 << 20, blocks.Size, blocks.Size} {
		data = slices.Concat(noise(w.rng, 10), data[10:])
		for _, name := range copyNames {
			w.file(name, data)
		}
		w.save()
		point := w.newest()
		written, err := c.Bring(t.Context(), point, nil)
		ok(t, err)
		if written > most || point.Bytes() != 1<<20 {
			t.Errorf("wrote %d bytes of %d, want at most %d", written, point.Bytes(), most)
		}
		wantCopy(t, c, point, w.folder)
	}
}

func TestAHardLinkToNoFileIsDamage(t *testing.T) {
	w := newWriter(t, newMemory())
	w.file("a", []byte("text"))
	w.change(Change{Entry: Entry{Path: inData + "b", Kind: File, Size: 4, Link: inData + "a"}})
	w.save()
	w.newest()
	w.remove("a")
	w.save()
	if _, err := w.h.Newest(t.Context(), w.Position); !errors.Is(err, ErrDamaged) {
		t.Fatalf("the point loads with %v", err)
	}
}

func TestADownloadThatIsCutGoesOnWhereItStopped(t *testing.T) {
	s := &metered{memory: newMemory()}
	w := newWriter(t, s)
	w.file("large", noise(w.rng, 2<<20))
	w.save()
	point := w.newest()
	s.cutAfter = 100_000
	s.downloaded.Store(0)
	wantRestored(t, point, w.folder)
	if s.downloaded.Load() > 2<<20+1000 {
		t.Errorf("downloaded %d bytes", s.downloaded.Load())
	}
}

// The first listing misses a round that is being written. Before the next one, a Tidy deletes that same round.
func TestAWriterAndATidyDuringTheListingsAreNoDamage(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	w.file("a", w.pages(2))
	for range 3 {
		w.scribble("a")
		w.save()
	}
	hidden := m.keys(roundsFolder)[1]
	round := m.objects[hidden]
	delete(m.objects, hidden)
	listings := 0
	watched := &storetest.Faulty{Store: m}
	watched.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.Op != storetest.List || call.After || !strings.HasSuffix(call.Key, roundsFolder) {
			return nil
		}
		listings++
		if listings == 2 {
			m.objects[hidden] = round
			w.tidy(0)
			// Deletes land in any order.
			m.objects[w.h.roundKey(1, 1, dawn.UnixMilli())] = round
		}
		return nil
	})
	point, err := w.h.repo.In(watched).History("h1").Newest(t.Context(), w.Position)
	ok(t, err)
	wantRestored(t, point, w.folder)
}
