package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/superfly/ltx"

	"torpor/internal/core/claim"
	"torpor/internal/storage/blocks"
)

var writeDump = flag.Bool("write-dump", false, "write testdata/format-2.txt if it is missing")

// readDump returns the store that a file lists: each key, and then a hex dump of its object.
func readDump(t testing.TB, path string) *memory {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	m := newMemory()
	var key string
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, hostsFolder) {
			key = strings.TrimSpace(line)
			m.objects[key] = nil
			continue
		}
		digits, _, _ := strings.Cut(line, "|")
		data, err := hex.DecodeString(strings.Join(strings.Fields(digits)[1:], ""))
		if err != nil {
			t.Fatal(err)
		}
		m.objects[key] = append(m.objects[key], data...)
	}
	return m
}

// repeated returns each letter size times.
func repeated(letters string, size int) (data []byte) {
	for _, letter := range []byte(letters) {
		data = append(data, bytes.Repeat([]byte{letter}, size)...)
	}
	return data
}

func (w *writer) wantAt(epoch, round uint64, want contents) {
	w.t.Helper()
	point, err := w.h.Load(w.t.Context(), claim.Position{Epoch: epoch, Round: round})
	ok(w.t, err)
	wantRestored(w.t, point, want)
}

func TestFormat1RestoresWithinItsRetentionAndGoesWithItsEpoch(t *testing.T) {
	m := readDump(t, "testdata/format-1.txt")
	w := newWriter(t, m)
	lone := m.keys(roundsFolder)[0]
	x, err := w.h.readIndex(t.Context(), w.h.parseObject(lone, int64(len(m.objects[lone]))))
	ok(t, err)
	if c := x.changes; x.meta.Build != "1.17" || c[0].Size != 4 || c[1].Target != "a" || !c[2].appends || !c[3].remove {
		t.Errorf("the round of epoch 1 reads as %+v", x)
	}
	ok(t, w.h.EraseEpochs(t.Context(), 1, 1, nil))

	w.Position, w.now = claim.Position{Epoch: 2, Round: 3}, dawn.Add(week)
	w.tidy(2 * week)
	w.wantPoints("2.3", "2.2", "2.1")
	w.wantAt(2, 1, contents{"app.db": repeated("ab", 512), "note": []byte("text")})
	w.wantAt(2, 2, contents{"app.db": repeated("acd", 512), "note": []byte("text")})
	w.wantAt(2, 3, contents{"app.db": repeated("ec", 512), "dir/moved": []byte("text")})
	if parent, err := w.h.Parent(t.Context(), w.Position); parent != nil || err != nil {
		t.Errorf("format 1 is offered for sharing: %v", err)
	}
	for _, key := range []string{m.keys(basesFolder)[0], m.keys(packsFolder)[0], m.keys(roundsFolder)[2], m.keys(liveName)[0]} {
		for i := range m.objects[key] {
			m.objects[key][i] ^= 1
			wantDamage(t, w.readAll(0), key)
			m.objects[key][i] ^= 1
		}
	}
	w.begin(3)
	w.save()
	w.markLive("woken")
	w.tidy(0)
	if left := m.keys(w.h.epochPrefix(2)); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}

// Nonces are random, so the dump fixes what must be read, and not what is written.
func TestFormat2Restores(t *testing.T) {
	const path = "testdata/format-2.txt"
	first := contents{"app.db": repeated("a\x00b", blocks.Size), "note": []byte("text")}
	second := contents{"app.db": repeated("\x00cb", blocks.Size)[:9000], "moved": []byte("text")}
	if _, err := os.Stat(path); err != nil && *writeDump {
		m := newMemory()
		w := newWriter(t, m)
		w.file("app.db", first["app.db"])
		w.file("note", first["note"])
		w.save()
		w.markLive("first")
		w.tidy(week)
		w.file("app.db", second["app.db"])
		w.fileFrom("moved", "note", second["moved"])
		w.remove("note")
		w.save()
		w.branch(2, second)
		w.save()
		w.markLive("moved")
		var dump strings.Builder
		for _, key := range m.keys("") {
			dump.WriteString(key + "\n" + hex.Dump(m.objects[key]))
		}
		ok(t, os.WriteFile(path, []byte(dump.String()), 0o644))
	}
	w := newWriter(t, readDump(t, path))
	w.wantAt(1, 1, first)
	w.wantAt(1, 2, second)
	w.wantAt(2, 1, second)
	list, err := w.h.Points(t.Context(), 2)
	if err != nil || len(list) != 3 || list[0].Cause != "moved" || !list[0].Time.Equal(dawn) {
		t.Fatal(list, err)
	}
}

// segmentOf returns an LTX file of one transaction, as format 1 has them.
func segmentOf(t testing.TB, header ltx.Header, pages ...uint32) []byte {
	var file bytes.Buffer
	header.Version, header.Flags, header.MaxTXID = ltx.Version, ltx.HeaderFlagNoChecksum, header.MinTXID
	encoder, err := ltx.NewEncoder(&file)
	if err != nil {
		t.Fatal(err)
	}
	err = encoder.EncodeHeader(header)
	for _, number := range pages {
		err = errors.Join(err, encoder.EncodePage(ltx.PageHeader{Pgno: number}, repeated("p", int(header.PageSize))))
	}
	if err := errors.Join(err, encoder.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func replaySegments(t *testing.T, to pageFile, segments ...[]byte) error {
	r := newOnlyRound()
	var runs [][]*piece
	for i, data := range segments {
		in := &object{key: fmt.Sprint("segment-", i), size: int64(len(data))}
		r.store.objects[in.key] = data
		runs = append(runs, []*piece{{in: in, stored: in.size, size: in.size, sum: new(sha256.Sum256(data))}})
	}
	from := r.fetch(t.Context(), slices.Concat(runs...))
	defer from.stop()
	return replay(from, runs, to)
}

func TestASkippedTransactionOrAPartialFirstSegmentIsDamage(t *testing.T) {
	whole := segmentOf(t, ltx.Header{PageSize: 512, Commit: 2, MinTXID: 1}, 1, 2)
	third := segmentOf(t, ltx.Header{PageSize: 512, Commit: 2, MinTXID: 3}, 2)
	wantDamage(t, replaySegments(t, nowhere{}, whole, third), "segment-1")
	wantDamage(t, replaySegments(t, nowhere{}, third), "segment-0")
}

func TestADatabasePastSQLitesLockPageReplays(t *testing.T) {
	const size = ltx.MaxPageSize
	last := ltx.LockPgno(size) + 1
	file := &boundedFile{t: t}
	ok(t, replaySegments(t, file,
		segmentOf(t, ltx.Header{PageSize: size, Commit: 1, MinTXID: 1}, 1),
		segmentOf(t, ltx.Header{PageSize: size, Commit: last, MinTXID: 2}, last)))
	if file.size != int64(last)*size {
		t.Errorf("the database has %d bytes", file.size)
	}
}
