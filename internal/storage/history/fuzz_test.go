package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/superfly/ltx"
	"google.golang.org/protobuf/proto"

	"torpor/internal/core/claim"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/blocks"
	"torpor/internal/verify/fuzzing"
	"torpor/messages/stored"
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
	h := NewRepository(m, testKey, "").History("h1")
	return onlyRound{h, m, h.roundKey(1, 1, 0)}
}

// read returns the point that content describes, or nil if it is refused by name.
func (r onlyRound) read(t *testing.T, content []byte) (point *Point) {
	t.Helper()
	r.store.objects[r.key] = content
	var err error
	fuzzing.Allocates(t, 4*maxPiece1+2000*len(content), func() {
		point, err = r.Newest(t.Context(), claim.Position{Epoch: 1})
		if err == nil {
			err = point.Check(t.Context())
		}
	})
	if err == nil {
		return point
	}
	fuzzing.Readable(t, err)
	switch {
	case r.namesAnotherKey(t, content):
		if !errors.Is(err, crypt.ErrWrongKey) {
			t.Fatalf("a sound head that names another cluster key gives: %v", err)
		}
	case !errors.Is(err, ErrNewer):
		wantDamage(t, err, r.epochPrefix(1))
	}
	return nil
}

// namesAnotherKey reports whether content has a sound head, as another cluster would have written it.
func (r onlyRound) namesAnotherKey(t *testing.T, content []byte) bool {
	e := &envelope{object: &object{key: r.key, size: int64(len(content))}}
	return r.readHead(t.Context(), e) == nil && e.format > 1 && !bytes.Equal(e.keyID, r.repo.keyID())
}

// envelopeOf puts a correct preamble before any head.
func envelopeOf(version uint32, head, rest []byte) []byte {
	lead := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte(magic), version), uint32(len(head)))
	sum := sha256.Sum256(slices.Concat(lead, head))
	return slices.Concat(lead, sum[:], head, rest)
}

func head1(key string, body, data []byte) []byte {
	sum := sha256.Sum256(body)
	head := append(binary.AppendUvarint(nil, uint64(len(key))), key...)
	head = append(binary.AppendUvarint(head, uint64(len(body))), sum[:]...)
	return append(binary.AppendUvarint(head, uint64(len(data))), 0)
}

func wantOneTree(t *testing.T, point *Point) {
	items, err := point.tree()
	ok(t, err)
	kinds := map[string]Kind{".": Folder}
	for _, it := range items {
		if !filepath.IsLocal(it.Path) || kinds[it.Path] != "" || kinds[path.Dir(it.Path)] != Folder {
			t.Fatalf("a restore would make %q after %q", it.Path, kinds)
		}
		kinds[it.Path] = it.Kind
	}
}

func FuzzAManifestDescribesOneTreeOrIsDamage(f *testing.F) {
	first, content, sums := newOnlyRound(), []byte("content"), blocks.Sums{}
	sums.Add(first.hasher, 0, content)
	data := testKey.Cipher(first.key).Seal(nil, nil, compress(content, nil), (&piece{}).label())
	for _, name := range []string{"data/a/file", "data/link/file", "../file", string(make([]byte, 2000))} {
		body, err := proto.Marshal(&stored.Index{
			Meta:   &stored.Meta{Build: "b", Migrated: []string{"a"}, Trial: "t"},
			Pieces: []*stored.Piece{{StoredSize: uint32(len(data)), Size: 7}},
			Changes: []*stored.Change{
				{Path: []byte("data"), Kind: stored.Kind_KIND_FOLDER, Mode: 0o700, Modified: storedTime(dawn)},
				{Path: []byte("data/link"), Kind: stored.Kind_KIND_SYMLINK, Target: []byte("a")},
				{Path: []byte(name), Kind: stored.Kind_KIND_FILE, Size: 7, Extents: []uint64{0, 7, 1, 0}, Windows: []uint64{0}, Sums: []uint64{sums[0]}},
				{Path: []byte("data/gone")},
			},
		})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		// Unknown fields are written as they are, so any bytes can be the body.
		r, message := newOnlyRound(), &stored.Index{}
		message.ProtoReflect().SetUnknown(body)
		whole, err := r.wrap(r.key, nil, message, data)
		ok(t, err)
		point := r.read(t, whole)
		if point == nil {
			return
		}
		wantOneTree(t, point)
		// Compaction writes what it has read.
		r.repo.scratch = t.TempDir()
		_, err = r.Tidy(t.Context(), Policy{Source: 1, Now: dawn})
		ok(t, err)
		again := r.read(t, whole)
		if again == nil || !reflect.DeepEqual(slices.Collect(again.Entries()), slices.Collect(point.Entries())) || !reflect.DeepEqual(again.Meta, point.Meta) {
			t.Fatalf("%+v does not come back", slices.Collect(point.Entries()))
		}
	})
}

func FuzzAManifestOfFormat1DescribesOneTreeOrIsDamage(f *testing.F) {
	m := readDump(f, "testdata/format-1.txt")
	for _, key := range m.keys(roundsFolder) {
		e := &envelope{object: &object{key: key, size: int64(len(m.objects[key]))}, start: m.objects[key]}
		body, err := newOnlyRound().readBody(f.Context(), e)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(body, e.start[e.dataAt():])
	}
	f.Fuzz(func(t *testing.T, body, data []byte) {
		r := newOnlyRound()
		if point := r.read(t, envelopeOf(1, head1(r.key, body, data), slices.Concat(body, data))); point != nil {
			wantOneTree(t, point)
		}
	})
}

func FuzzAnObjectsHeadFitsItsKeyAndSizeOrIsDamage(f *testing.F) {
	r := newOnlyRound()
	pack := &object{key: r.epochPrefix(1) + packsFolder + "0000000000000001-w-00000000-aaaaaaaaaaaaaaaa", size: 9}
	for _, key := range []string{r.key, string(make([]byte, 2000))} {
		whole, err := r.wrap(key, []*object{pack}, &stored.Index{}, nil)
		if err != nil {
			f.Fatal(err)
		}
		bodyAt := preambleSize + binary.BigEndian.Uint32(whole[8:])
		f.Add(whole[preambleSize:bodyAt], whole[bodyAt:], uint32(2))
		emptyFolder := []byte{0, 0, 0, 0}
		f.Add(head1(key, emptyFolder, nil), emptyFolder, uint32(1))
	}
	f.Fuzz(func(t *testing.T, head, body []byte, version uint32) {
		whole := envelopeOf(version, head, body)
		if r.read(t, whole) == nil {
			return
		}
		if version > formatVersion || !bytes.Contains(head, []byte(r.key)) || r.read(t, append(whole, 0)) != nil {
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
	whole := segmentOf(f, ltx.Header{PageSize: 512, Commit: 2, MinTXID: 1}, 1, 2)
	f.Add(whole)
	vast := bytes.Clone(whole)
	vast[ltx.HeaderSize+ltx.PageHeaderSize] = 0x10 // the first page's stated size
	f.Add(vast)
	f.Fuzz(func(t *testing.T, segment []byte) {
		var err error
		fuzzing.Allocates(t, 4*maxPiece1+2000*len(segment), func() { err = replaySegments(t, &boundedFile{t: t}, segment) })
		if err != nil {
			fuzzing.Readable(t, err)
			wantDamage(t, err, "segment-0")
		}
	})
}
