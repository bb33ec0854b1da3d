package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/superfly/ltx"

	"torpor/internal/core/claim"
	"torpor/internal/verify/fuzzing"
)

// Each target writes correct checksums around its input, as a faulty writer would.
// That a changed byte is found is the matter of damage_test.go.

// onlyRound is the first round of an otherwise empty history.
type onlyRound struct {
	*History
	store *memory
	key   string
}

func newOnlyRound() onlyRound {
	m := newMemory()
	h := NewRepository(m, "").History("h1")
	return onlyRound{h, m, h.roundKey(1, 1, 0)}
}

// read returns the point that content describes, or nil if it is refused by name.
func (r onlyRound) read(t *testing.T, content []byte) (point *Point) {
	t.Helper()
	r.store.objects[r.key] = content
	var err error
	fuzzing.Allocates(t, 4*MaxPiece+2000*len(content), func() {
		point, err = r.Newest(t.Context(), claim.Position{Epoch: 1})
		if err == nil {
			err = point.Check(t.Context())
		}
	})
	if err == nil {
		return point
	}
	fuzzing.Readable(t, err)
	if !errors.Is(err, ErrNewer) {
		wantDamage(t, err, r.epochPrefix(1))
	}
	return nil
}

func pieceOf(data []byte, in *object) []stored {
	return []stored{{Piece: Piece{Sum: sha256.Sum256(data), Size: len(data)}, in: in}}
}

func FuzzAManifestDescribesOneTreeOrIsDamage(f *testing.F) {
	data := []byte("content")
	self := &object{key: newOnlyRound().key}
	for _, name := range []string{"a/file", "link/file", "../file", string(make([]byte, 2000))} {
		x := index{meta: Meta{Build: "b", Migrated: []string{"a"}, Trial: "t"}, changes: []change{
			{Set, &item{path: ".", kind: Folder, mode: 0o700, modTime: dawn}},
			{Set, &item{path: "link", kind: Symlink, target: "a"}},
			{Set, &item{path: name, kind: File, size: int64(len(data)), runs: [][]stored{pieceOf(data, self)}}},
			{Remove, &item{path: "gone"}},
		}}
		whole := x.encode(self, data)
		f.Add(whole[preambleSize+int(binary.BigEndian.Uint32(whole[8:])) : len(whole)-len(data)])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		r := newOnlyRound()
		point := r.read(t, wrap(r.key, nil, body, data))
		if point == nil {
			return
		}
		items, err := point.tree()
		ok(t, err)
		kinds := map[string]Kind{".": Folder}
		for _, it := range items[1:] {
			if !filepath.IsLocal(it.path) || kinds[it.path] != "" || kinds[path.Dir(it.path)] != Folder {
				t.Fatalf("a restore would make %q after %q", it.path, kinds)
			}
			kinds[it.path] = it.kind
		}
		// Compaction writes what it has read.
		x := index{meta: point.Meta}
		for _, it := range point.items {
			for piece := range it.pieces {
				piece.at -= piece.in.size - int64(len(data))
			}
			x.changes = append(x.changes, change{Set, it})
		}
		if again := r.read(t, x.encode(self, data)); again == nil || !reflect.DeepEqual(again.Entries(), point.Entries()) || !reflect.DeepEqual(again.Meta, point.Meta) {
			t.Fatalf("%+v does not come back", point.Entries())
		}
	})
}

func FuzzAnObjectsHeadFitsItsKeyAndSizeOrIsDamage(f *testing.F) {
	r := newOnlyRound()
	pack := &object{key: r.epochPrefix(1) + packsFolder + "0000000000000001-w-00000000-" + string(bytes.Repeat([]byte("a"), 64)), size: 9}
	body := []byte{0, 0, 0, 0} // an empty folder
	for _, key := range []string{r.key, string(make([]byte, 2000))} {
		whole := wrap(key, []*object{pack}, body, nil)
		f.Add(whole[preambleSize:len(whole)-len(body)], uint32(formatVersion))
	}
	f.Fuzz(func(t *testing.T, head []byte, version uint32) {
		lead := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte(magic), version), uint32(len(head)))
		sum := sha256.Sum256(slices.Concat(lead, head))
		whole := slices.Concat(lead, sum[:], head, body)
		if r.read(t, whole) == nil {
			return
		}
		if version != formatVersion || !bytes.Contains(head, []byte(r.key)) || r.read(t, append(whole, 0)) != nil {
			t.Fatal("the object is valid in another format, place or size")
		}
	})
}

// boundedFile fails the test for a write that would leave a database with part of a page, or grow it.
type boundedFile struct {
	nowhere
	t    *testing.T
	size int64
}

func (f *boundedFile) Truncate(size int64) error { f.size = size; return nil }

func (f *boundedFile) WriteAt(page []byte, at int64) (int, error) {
	if at < 0 || at%int64(len(page)) != 0 || at+int64(len(page)) > f.size {
		f.t.Fatalf("%d bytes are written at %d, in a database of %d", len(page), at, f.size)
	}
	return len(page), nil
}

func FuzzASegmentWritesWholePagesWithinItsDatabaseOrIsDamage(f *testing.F) {
	var file bytes.Buffer
	encoder, err := ltx.NewEncoder(&file)
	if err == nil {
		err = errors.Join(
			encoder.EncodeHeader(ltx.Header{Version: ltx.Version, Flags: ltx.HeaderFlagNoChecksum, PageSize: testPage, Commit: 2, MinTXID: 1, MaxTXID: 1}),
			encoder.EncodePage(ltx.PageHeader{Pgno: 1}, make([]byte, testPage)),
			encoder.EncodePage(ltx.PageHeader{Pgno: 2}, bytes.Repeat(noise(rand.New(rand.NewPCG(1, 2)), 16), testPage/16)),
			encoder.Close())
	}
	if err != nil {
		f.Fatal(err)
	}
	f.Add(file.Bytes())
	vast := bytes.Clone(file.Bytes())
	vast[ltx.HeaderSize+ltx.PageHeaderSize] = 0x10 // the first page's stated size
	f.Add(vast)
	f.Fuzz(func(t *testing.T, segment []byte) {
		r := newOnlyRound()
		self := &object{key: r.key}
		x := index{changes: []change{{Set, &item{path: "db", kind: Database, runs: [][]stored{pieceOf(segment, self)}}}}}
		if point := r.read(t, x.encode(self, segment)); point != nil {
			ok(t, point.copyContent(t.Context(), nil, func(*item) (contentFile, error) { return &boundedFile{t: t}, nil }))
		}
	})
}
