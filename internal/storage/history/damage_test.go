package history

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/store/storetest"
)

// layered returns a history of a base with its pack, and three later rounds.
func layered(t *testing.T) (*writer, *memory) {
	m := newMemory()
	w := newWriter(t, m)
	w.file("app.db", w.pages(5))
	w.file("note", noise(w.rng, 100))
	w.save()
	w.markLive("first")
	w.scribble("app.db")
	w.save()
	w.tidy(0)
	for range 3 {
		w.scribble("app.db")
		w.save()
	}
	// The base stands in for this round, so a restore does not read it.
	delete(m.objects, m.keys(roundsFolder)[0])
	return w, m
}

func (w *writer) readAll(floor uint64) error {
	point, err := w.h.Newest(w.t.Context(), claim.Position{Epoch: w.Epoch, Round: floor})
	if err != nil {
		return err
	}
	if _, err := w.h.Points(w.t.Context(), w.Epoch); err != nil {
		return err
	}
	return point.Check(w.t.Context())
}

func wantDamage(t *testing.T, err error, key string) {
	t.Helper()
	if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), key) {
		t.Fatalf("want damage that names %q, got: %v", key, err)
	}
}

func TestAFlippedBitInAnyByteOfAnyObjectIsDamage(t *testing.T) {
	w, m := layered(t)
	for key, data := range m.snapshot() {
		for i := range data {
			data[i] ^= 1 << (i % 8)
			wantDamage(t, w.readAll(0), key)
			data[i] ^= 1 << (i % 8)
		}
	}
	ok(t, w.readAll(w.Round))
}

func TestATruncatedObjectIsDamage(t *testing.T) {
	w, m := layered(t)
	for key, data := range m.snapshot() {
		if strings.HasSuffix(key, sealSuffix) {
			continue
		}
		for _, size := range []int{0, 20, len(data) / 2, len(data) - 1} {
			m.objects[key] = data[:size]
			wantDamage(t, w.readAll(0), key)
		}
		m.objects[key] = data
	}
}

func TestAMissingObjectIsDamageAndNeverGivesOlderData(t *testing.T) {
	w, m := layered(t)
	rounds := m.keys(roundsFolder)
	for key, data := range m.snapshot() {
		if nameOf(key) == liveName {
			continue
		}
		// Only the floor can tell that the very last round is missing.
		var floor uint64
		if key == rounds[len(rounds)-1] {
			floor = w.Round
		}
		delete(m.objects, key)
		wantDamage(t, w.readAll(floor), w.h.epochPrefix(1))
		m.objects[key] = data
	}
	clear(m.objects)
	wantDamage(t, w.readAll(0), w.h.epochPrefix(1))
}

func TestPointsBeforeAGapStayRestorable(t *testing.T) {
	w, m := layered(t)
	delete(m.objects, m.keys(roundsFolder)[1])
	w.wantPoints("1.3", "1.2")
	point, err := w.h.Load(t.Context(), claim.Position{Epoch: 1, Round: 3})
	ok(t, err)
	ok(t, point.Check(t.Context()))
	_, err = w.h.Load(t.Context(), w.Position)
	wantDamage(t, err, "rounds/0000000000000004")
}

func TestAnObjectFromAnotherHostEpochOrRoundIsDamage(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	other := newWriter(t, m)
	other.h = w.h.repo.History("h2")
	other.save()
	w.save()
	w.save()
	w.begin(2)
	w.save()
	key := m.keys(w.h.epochPrefix(2))[0]
	for foreign, data := range m.snapshot() {
		if foreign != key {
			m.objects[key] = data
			wantDamage(t, w.readAll(0), foreign)
		}
	}
}

func TestANewerFormatIsRefusedByNameAndIsNotDamage(t *testing.T) {
	w, m := layered(t)
	data := m.objects[m.keys(roundsFolder)[0]]
	data[7] = 3
	sum := sha256.Sum256(slices.Concat(data[:sumOffset], data[preambleSize:][:int(data[10])<<8|int(data[11])]))
	copy(data[sumOffset:], sum[:])
	err := w.readAll(0)
	if !errors.Is(err, ErrNewer) || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "format 3") {
		t.Fatal(err)
	}
}

func TestAFailingStoreIsNeverCalledDamage(t *testing.T) {
	w, m := layered(t)
	for failing := int64(1); ; failing++ {
		faulty := &storetest.Faulty{Store: &memory{objects: m.snapshot()}}
		faulty.SetHook(func(context.Context, storetest.Call) error {
			if faulty.Calls() >= failing {
				return errInjected
			}
			return nil
		})
		w.h = NewRepository(faulty, testKey, t.TempDir()).History("h1")
		err := w.readAll(0)
		if err == nil {
			_, err = w.h.Tidy(t.Context(), w.policy(0))
		}
		if err == nil {
			return
		}
		if !errors.Is(err, errInjected) || errors.Is(err, ErrDamaged) {
			t.Fatalf("call %d: %v", failing, err)
		}
	}
}

func TestADamagedHistoryDeletesNothing(t *testing.T) {
	for name, spoil := range map[string]func(m *memory){
		"gap":           func(m *memory) { delete(m.objects, m.keys(roundsFolder)[1]) },
		"missing pack":  func(m *memory) { delete(m.objects, m.keys(packsFolder)[0]) },
		"corrupt pack":  func(m *memory) { clear(m.objects[m.keys(packsFolder)[0]]) },
		"corrupt base":  func(m *memory) { m.objects[m.keys(basesFolder)[0]][60]++ },
		"corrupt round": func(m *memory) { slices.Reverse(m.objects[m.keys(roundsFolder)[1]][300:]) },
	} {
		t.Run(name, func(t *testing.T) {
			w, m := layered(t)
			spoil(m)
			before := m.snapshot()
			_, err := w.h.Tidy(t.Context(), w.policy(0))
			wantDamage(t, err, "hosts/h1/")
			for key, data := range before {
				if left, found := m.objects[key]; !found || !bytes.Equal(left, data) {
					t.Errorf("%s is gone or changed", key)
				}
			}
		})
	}
}

func TestAnEarlierEpochOutlivesItsTimeIfALargeSourceHasRotted(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	w.save()
	w.markLive("first")
	w.begin(2)
	w.file("large", noise(w.rng, cheapCheck+1))
	w.save()
	w.markLive("second")
	w.tidy(week)
	pack := m.keys("-w-")[0]
	m.objects[pack][5]++
	w.now = w.now.Add(week)
	_, err := w.h.Tidy(t.Context(), w.policy(week))
	wantDamage(t, err, pack)
	w.wantPoints("2.1", "1.1")
}

func TestADamagedEarlierEpochIsLeftAloneWhileTheSourceIsTidied(t *testing.T) {
	w, m := layered(t)
	delete(m.objects, m.keys(roundsFolder)[1])
	before := m.keys(w.h.epochPrefix(1))
	w.begin(2)
	for range 3 {
		w.save()
	}
	w.markLive("restore")
	w.now = w.now.Add(2 * day)
	_, err := w.h.Tidy(t.Context(), w.policy(week))
	wantDamage(t, err, w.h.epochPrefix(1))
	w.wantPoints("2.3", "1.3", "1.2")
	if after := m.keys(w.h.epochPrefix(1)); !slices.Equal(before, after) {
		t.Fatalf("the damaged epoch now has %v", after)
	}
	w.now = w.now.Add(week)
	w.tidy(week)
	w.wantPoints("2.3")
}

func TestTidyHasAResultOnlyIfTheDamageIsInAnEarlierEpoch(t *testing.T) {
	w, m := layered(t)
	delete(m.objects, m.keys(roundsFolder)[1])
	if len(m.keys(basesFolder)) == 0 {
		t.Fatal("the epoch has no base that a result could name")
	}
	result, err := w.h.Tidy(t.Context(), w.policy(0))
	wantDamage(t, err, w.h.epochPrefix(1))
	if result != (Tidied{}) {
		t.Fatalf("a damaged source epoch gave the result %+v", result)
	}

	w.begin(2)
	for range 3 {
		w.save()
	}
	w.markLive("restore")
	w.now = w.now.Add(2 * day)
	result, err = w.h.Tidy(t.Context(), w.policy(week))
	wantDamage(t, err, w.h.epochPrefix(1))
	if result.Base != w.Round {
		t.Fatalf("a sound source epoch gave the result %+v; want the base %d", result, w.Round)
	}
}

func TestAnotherKeyIsNamedAsThatAndDeletesNothing(t *testing.T) {
	w, m := layered(t)
	w.tidy(week)
	before := m.keys("")
	w.h = NewRepository(m, crypt.NewKey(), t.TempDir()).History("h1")
	_, tidyErr := w.h.Tidy(t.Context(), w.policy(0))
	_, parentErr := w.h.Parent(t.Context(), w.Position)
	for _, err := range []error{w.readAll(0), tidyErr, parentErr} {
		if !errors.Is(err, crypt.ErrWrongKey) || errors.Is(err, ErrDamaged) {
			t.Error(err)
		}
	}
	if !slices.Equal(before, m.keys("")) {
		t.Errorf("the store now has %v", m.keys(""))
	}
}

func TestNoObjectShowsContentOrNames(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	// Compression leaves noise as it is, so only encryption can hide it.
	name, content := hex.EncodeToString(noise(w.rng, 8)), noise(w.rng, maxInline+1)
	w.file(name, content)
	w.save()
	w.file("small", content[:100])
	w.save()
	w.markLive(name)
	w.tidy(week)
	for key, data := range m.snapshot() {
		if bytes.Contains(data, content[40:56]) || strings.Contains(key+string(data), name) {
			t.Errorf("%s shows what the app saved", key)
		}
	}
}

func TestContentThatDiffersFromItsChecksumsIsDamage(t *testing.T) {
	w := newWriter(t, newMemory())
	w.file("a", []byte("text"))
	w.next.Changes[0].Writes[0].Source = strings.NewReader("next")
	w.save()
	wantDamage(t, w.readAll(0), "data/a")
}

func TestNothingIsWrittenOutsideTheFolder(t *testing.T) {
	outside := t.TempDir()
	link := Entry{Path: "data/link", Kind: Symlink, Target: outside}
	for name, entries := range map[string][]Entry{
		"parent":          {{Path: "../x", Kind: File}},
		"absolute":        {{Path: outside + "/x", Kind: File}},
		"inner parent":    {{Path: "data/../../x", Kind: Folder}},
		"no name":         {{Path: "", Kind: Folder}},
		"unsaved folder":  {{Path: "other/x", Kind: File}},
		"top as a link":   {{Path: "data", Kind: Symlink, Target: outside}},
		"through a link":  {link, {Path: "data/link/x", Kind: File}},
		"far past a link": {link, {Path: "data/link/a/b", Kind: Folder}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWriter(t, newMemory())
			x, self := &index{}, &object{key: w.h.roundKey(1, 1, 0)}
			for _, e := range entries {
				x.changes = append(x.changes, change{item: &item{Entry: e}})
			}
			data, err := w.h.encodeIndex(self.key, x, nil)
			ok(t, err)
			ok(t, w.h.put(t.Context(), self.key, data))
			point, err := w.h.Newest(t.Context(), claim.Position{Epoch: 1})
			if err == nil {
				wantDamage(t, point.Check(t.Context()), self.key)
				err = point.Restore(t.Context(), t.TempDir(), nil)
			}
			wantDamage(t, err, self.key)
			if names, err := os.ReadDir(outside); err != nil || len(names) > 0 {
				t.Fatal(names, err)
			}
		})
	}
}

func TestARoundThatCouldNotBeReadBackIsNotWritten(t *testing.T) {
	for name, spoil := range map[string]func(*Round){
		"escaping path":   func(r *Round) { r.Changes[0].Path = "../x" },
		"repeated path":   func(r *Round) { r.Changes = append(r.Changes, r.Changes[0]) },
		"short source":    func(r *Round) { r.Changes[0].Writes[0].Source = strings.NewReader("t") },
		"unaligned start": func(r *Round) { r.Changes[0].Writes[0].Offset = 1 },
		"negative window": func(r *Round) { r.Changes[0].Sums[-1] = 1 },
		"huge file":       func(r *Round) { r.Changes[0].Size = EndOfFile },
		"no parent":       func(r *Round) { r.Changes[0].From = "data/b" },
		"round zero":      func(r *Round) { r.Round = 0 },
	} {
		m := newMemory()
		w := newWriter(t, m)
		w.file("a", []byte("text"))
		round := w.round()
		spoil(round)
		if err := w.h.Upload(t.Context(), round, nil); err == nil || len(m.objects) > 0 {
			t.Errorf("%s: %v, and the store has %v", name, err, slices.Collect(maps.Keys(m.objects)))
		}
	}
}
