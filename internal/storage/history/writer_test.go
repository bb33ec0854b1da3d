package history

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"torpor/internal/core/claim"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/xattr"
	"torpor/internal/storage/blocks"
	"torpor/internal/storage/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	inData = DataFolder + "/"
	day    = 24 * time.Hour
	week   = 7 * day
)

var (
	dawn        = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	testKey, _  = crypt.ParseKey("torpor_key_0000000000000000000000000000000000000000000000000000000000000000bd6dc110")
	errInjected = errors.New("injected failure")
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(rng *rand.Rand, n int) []byte {
	var seed [32]byte
	for i := range seed {
		seed[i] = byte(rng.Uint32())
	}
	data := make([]byte, n)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}

// contents is the model of a folder: what each file contains, by its path in the data folder.
type contents map[string][]byte

// writer plays the engine: it changes a model folder, and uploads the changes.
type writer struct {
	t   *testing.T
	h   *History
	rng *rand.Rand
	claim.Position
	now time.Time

	// folder is the model now, and saved is the model at the last point.
	folder, saved contents
	next          Round
	// linking makes each round save the files that have the same content as one file. links has those of the last round.
	linking bool
	links   map[string]string
	// changed has the place of each path among the next round's changes.
	changed map[string]int
}

func newWriter(t *testing.T, s store.Store) *writer {
	w := &writer{t: t, h: NewRepository(s, testKey, t.TempDir()).History("h1"), rng: rand.New(rand.NewPCG(1, 2)), now: dawn}
	w.begin(1)
	return w
}

// begin starts an empty epoch.
func (w *writer) begin(epoch uint64) {
	w.Position = claim.Position{Epoch: epoch}
	w.folder, w.saved = contents{}, nil
}

// branch starts an epoch with the given content, which shares what it can with the newest point.
func (w *writer) branch(epoch uint64, content contents) {
	w.t.Helper()
	parent, err := w.h.Parent(w.t.Context(), w.Position)
	if parent == nil {
		w.t.Fatalf("%s has no point to share: %v", w.Position, err)
	}
	w.Position, w.folder, w.next.Parent = claim.Position{Epoch: epoch}, contents{}, parent
	for _, path := range slices.Sorted(maps.Keys(content)) {
		w.file(path, content[path])
	}
}

func (w *writer) markLive(cause string) {
	w.t.Helper()
	ok(w.t, w.h.MarkLive(w.t.Context(), w.Epoch, Live{Cause: cause, Time: w.now}))
}

// change replaces what the next round says of the path.
func (w *writer) change(c Change) {
	if w.changed == nil {
		w.changed = map[string]int{}
	}
	if i, found := w.changed[c.Path]; found {
		w.next.Changes[i] = c
		return
	}
	w.changed[c.Path] = len(w.next.Changes)
	w.next.Changes = append(w.next.Changes, c)
}

func (w *writer) file(path string, data []byte) { w.fileFrom(path, path, data) }

// fileFrom saves data as its difference from another file of the last point.
func (w *writer) fileFrom(path, from string, data []byte) {
	w.folder[path] = data
	w.change(w.difference(path, from, data))
}

// ownerFor gives the model's files owners that follow from their size: none, root, or another.
func ownerFor(size int64) hostdir.SavedOwner {
	return []hostdir.SavedOwner{{}, hostdir.ImageOwner(0, 0), hostdir.ImageOwner(uint32(size%65536), 65535)}[size%3]
}

// xattrsFor gives an entry one of four sets of extended attributes. The first is empty.
func xattrsFor(n int64) xattr.Set {
	set, _ := xattr.New([]map[string]string{{}, {"user.a": ""}, {"user.a": "\x00\xff"}, {"user.a": "", "user.b": "b"}}[n%4])
	return set
}

func paddedBlock(data []byte, at int) (block [blocks.Size]byte) {
	copy(block[:], data[min(at, len(data)):])
	return block
}

// difference has a write for each changed block, which is a hole if the block is zeros.
func (w *writer) difference(path, from string, data []byte) Change {
	c := Change{Entry: Entry{Path: inData + path, Kind: File, Mode: 0o644, ModTime: w.now, Size: int64(len(data)), Owner: ownerFor(int64(len(data)))}, Sums: blocks.Sums{}}
	c.Xattrs = xattrsFor(c.Size)
	old, found := w.saved[from]
	if found {
		c.From = inData + from
	}
	source := bytes.NewReader(data)
	for at := 0; at < len(data); at += blocks.Size {
		block := paddedBlock(data, at)
		if block == paddedBlock(old[:min(len(old), len(data))], at) {
			continue
		}
		write := Write{Offset: int64(at), Length: int64(min(blocks.Size, len(data)-at)), At: int64(at)}
		if block != [blocks.Size]byte{} {
			write.Source = source
		}
		c.Writes = append(c.Writes, write)
	}
	before := blocks.Sums{}
	before.Add(w.h.Hasher(), 0, old)
	c.Sums.Add(w.h.Hasher(), 0, data)
	for window, sum := range before {
		switch c.Sums[window] {
		case sum:
			delete(c.Sums, window)
		case 0:
			c.Sums[window] = 0
		}
	}
	return c
}

func (w *writer) remove(path string) {
	delete(w.folder, path)
	w.change(Change{Entry: Entry{Path: inData + path}, Remove: true})
}

// pages returns blocks that all differ, and compress to a few bytes each.
func (w *writer) pages(n int) []byte {
	data := make([]byte, n*blocks.Size)
	for block := range slices.Chunk(data, blocks.Size) {
		copy(block, noise(w.rng, 16))
	}
	return data
}

// scribble changes one block of a file: another in each round.
func (w *writer) scribble(path string) {
	data := bytes.Clone(w.folder[path])
	copy(data[int(w.Round)%(len(data)/blocks.Size)*blocks.Size:], noise(w.rng, 16))
	w.file(path, data)
}

// linksOf returns, for each path whose content an earlier path has, the first such path.
func linksOf(folder contents) map[string]string {
	links, first := map[string]string{}, map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(folder)) {
		if earlier, found := first[string(folder[path])]; found {
			links[path] = earlier
		} else {
			first[string(folder[path])] = path
		}
	}
	return links
}

func (w *writer) relink() {
	links := linksOf(w.folder)
	for _, path := range slices.Sorted(maps.Keys(w.folder)) {
		_, changed := w.changed[inData+path]
		switch {
		case links[path] != "" && (changed || links[path] != w.links[path]):
			entry := w.difference(path, path, w.folder[path]).Entry
			entry.Link = inData + links[path]
			w.change(Change{Entry: entry})
		case links[path] == "" && w.links[path] != "" && !changed:
			w.file(path, w.folder[path])
		}
	}
	w.links = links
}

// round closes the changes made so far.
func (w *writer) round() *Round {
	if w.linking {
		w.relink()
	}
	w.Round++
	round := w.next
	round.Position, round.Time, round.Meta.Build = w.Position, w.now, w.String()
	w.next, w.changed, w.saved = Round{}, nil, maps.Clone(w.folder)
	return &round
}

func (w *writer) save() {
	w.t.Helper()
	ok(w.t, w.h.Upload(w.t.Context(), w.round(), nil))
}

func (w *writer) policy(retention time.Duration) Policy {
	return Policy{Source: w.Epoch, Retention: retention, Now: w.now}
}

func (w *writer) tidy(retention time.Duration) Tidied {
	w.t.Helper()
	tidied, err := w.h.Tidy(w.t.Context(), w.policy(retention))
	ok(w.t, err)
	return tidied
}

func (w *writer) newest() *Point {
	w.t.Helper()
	point, err := w.h.Newest(w.t.Context(), claim.Position{Epoch: w.Epoch})
	ok(w.t, err)
	if point.Position != w.Position {
		w.t.Fatalf("the newest point is %s, not %s", point.Position, w.Position)
	}
	return point
}

func (w *writer) points() (ids []string) {
	w.t.Helper()
	list, err := w.h.Points(w.t.Context(), w.Epoch)
	ok(w.t, err)
	for _, listed := range list {
		ids = append(ids, listed.String())
	}
	return ids
}

func (w *writer) wantPoints(ids ...string) {
	w.t.Helper()
	if got := w.points(); !slices.Equal(got, ids) {
		w.t.Fatalf("points are %v, want %v", got, ids)
	}
}

// wantRestored restores a point to disk, and compares it with the model.
func wantRestored(t *testing.T, point *Point, want contents) string {
	t.Helper()
	dir, got := t.TempDir(), contents{}
	ok(t, point.Restore(t.Context(), dir, nil))
	ok(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			got[strings.TrimPrefix(path, dir+"/"+inData)], err = os.ReadFile(path)
		}
		return err
	}))
	wantContents(t, point, got, want)
	return dir
}

func wantContents(t *testing.T, point *Point, got, want contents) {
	t.Helper()
	if !maps.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("point %s differs from the model; it has %d files of %d", point.Position, len(got), len(want))
	}
}

// memoryFile lets a test compare thousands of points without flushing a disk.
type memoryFile struct {
	in   contents
	path string
}

func (f memoryFile) Close() error { return nil }

func (f memoryFile) Truncate(size int64) error {
	data := f.in[f.path]
	f.in[f.path] = append(data[:min(int(size), len(data))], make([]byte, max(0, int(size)-len(data)))...)
	return nil
}

func (f memoryFile) WriteAt(data []byte, at int64) (int, error) {
	return copy(f.in[f.path][at:at+int64(len(data))], data), nil
}

func wantInMemory(t *testing.T, point *Point, want contents) {
	t.Helper()
	got := contents{}
	for e := range point.Entries() {
		if e.Kind == File && e.Link == "" {
			got[strings.TrimPrefix(e.Path, inData)] = make([]byte, e.Size)
		}
	}
	ok(t, point.copyContent(t.Context(), &meter{}, func(it *item) (contentFile, error) { return memoryFile{got, strings.TrimPrefix(it.Path, inData)}, nil }))
	for e := range point.Entries() {
		if e.Link != "" {
			got[strings.TrimPrefix(e.Path, inData)] = got[strings.TrimPrefix(e.Link, inData)]
		}
	}
	wantContents(t, point, got, want)
}
