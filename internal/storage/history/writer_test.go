package history

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/superfly/ltx"
	"go.uber.org/goleak"

	"torpor/internal/core/claim"
	"torpor/internal/storage/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testPage = 512
	day      = 24 * time.Hour
	week     = 7 * day
)

var (
	dawn        = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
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

// contents is the model of a folder: what each file and database contains.
type contents map[string][]byte

// writer plays the engine: it changes a model folder, and uploads the changes.
type writer struct {
	t   *testing.T
	h   *History
	rng *rand.Rand
	claim.Position
	now       time.Time
	pieceSize int
	pageSize  int

	folder contents
	txids  map[string]ltx.TXID
	// inFiles contains the pieces of the files of the last point, and cut those of each file now.
	inFiles map[Piece]bool
	cut     map[string][]Piece
	next    Round
}

func newWriter(t *testing.T, s store.Store) *writer {
	w := &writer{
		t: t, h: NewRepository(s, t.TempDir()).History("h1"), rng: rand.New(rand.NewPCG(1, 2)),
		now: dawn, pieceSize: MaxPiece, pageSize: testPage,
	}
	w.begin(1)
	return w
}

func (w *writer) begin(epoch uint64) {
	w.Position = claim.Position{Epoch: epoch}
	w.folder, w.txids, w.cut, w.inFiles = contents{}, map[string]ltx.TXID{}, map[string][]Piece{}, nil
}

func (w *writer) markLive(cause string) {
	w.t.Helper()
	ok(w.t, w.h.MarkLive(w.t.Context(), w.Epoch, Live{Cause: cause, Time: w.now}))
}

func (w *writer) pieces(data []byte) (pieces []Piece) {
	for part := range slices.Chunk(data, w.pieceSize) {
		piece := Piece{Sum: sha256.Sum256(part), Size: len(part)}
		pieces = append(pieces, piece)
		if !w.inFiles[piece] {
			w.next.Payloads = append(w.next.Payloads, Payload{piece, func(buf []byte) error { copy(buf, part); return nil }})
		}
	}
	return pieces
}

func (w *writer) change(op Op, e Entry) { w.next.Changes = append(w.next.Changes, Change{op, e}) }

func (w *writer) file(path string, data []byte) {
	delete(w.txids, path)
	w.folder[path], w.cut[path] = data, w.pieces(data)
	w.change(Set, Entry{Path: path, Kind: File, Mode: 0o644, Size: int64(len(data)), Pieces: w.cut[path]})
}

func (w *writer) remove(path string) {
	delete(w.folder, path)
	delete(w.txids, path)
	delete(w.cut, path)
	w.change(Remove, Entry{Path: path})
}

// database saves an image as a segment of its changed pages, or of all of them.
// New pages that are zeros are left out, as SQLite may never write them.
func (w *writer) database(path string, image []byte, whole bool) {
	op, old := Append, w.folder[path]
	if w.txids[path] == 0 {
		op, whole = Set, true
	}
	w.txids[path]++
	var file bytes.Buffer
	encoder, err := ltx.NewEncoder(&file)
	ok(w.t, err)
	ok(w.t, encoder.EncodeHeader(ltx.Header{
		Version: ltx.Version, Flags: ltx.HeaderFlagNoChecksum, PageSize: uint32(w.pageSize),
		Commit: uint32(len(image) / w.pageSize), MinTXID: w.txids[path], MaxTXID: w.txids[path],
	}))
	for at := 0; at < len(image); at += w.pageSize {
		page, before := image[at:at+w.pageSize], make([]byte, w.pageSize)
		copy(before, old[min(at, len(old)):])
		if whole || !bytes.Equal(page, before) {
			ok(w.t, encoder.EncodePage(ltx.PageHeader{Pgno: uint32(at/w.pageSize + 1)}, page))
		}
	}
	ok(w.t, encoder.Close())
	delete(w.cut, path)
	w.folder[path] = image
	w.change(op, Entry{Path: path, Kind: Database, Mode: 0o600, Size: int64(len(image)), Segments: [][]Piece{w.pieces(file.Bytes())}})
}

// scribble changes one page of a database.
func (w *writer) scribble(path string) {
	image := bytes.Clone(w.folder[path])
	copy(image[w.rng.IntN(len(image)/w.pageSize)*w.pageSize:], noise(w.rng, w.pageSize))
	w.database(path, image, false)
}

// round closes the changes made so far.
func (w *writer) round() *Round {
	w.Round++
	round := w.next
	round.Position, round.Time, round.Meta.Build = w.Position, w.now, w.String()
	w.next, w.inFiles = Round{}, map[Piece]bool{}
	for _, pieces := range w.cut {
		for _, piece := range pieces {
			w.inFiles[piece] = true
		}
	}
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
			got[path[len(dir)+1:]], err = os.ReadFile(path)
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
	err := f.Truncate(max(at+int64(len(data)), int64(len(f.in[f.path]))))
	return copy(f.in[f.path][at:], data), err
}

func wantInMemory(t *testing.T, point *Point, want contents) {
	t.Helper()
	got := contents{}
	for _, e := range point.Entries() {
		got[e.Path] = nil
	}
	ok(t, point.copyContent(t.Context(), nil, func(it *item) (contentFile, error) { return memoryFile{got, it.path}, nil }))
	wantContents(t, point, got, want)
}
