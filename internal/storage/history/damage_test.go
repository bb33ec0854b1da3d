package history

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/storage/store/storetest"
)

// layered returns a history of a base with its pack, and three later rounds.
func layered(t *testing.T) (*writer, *memory) {
	m := newMemory()
	w := newWriter(t, m)
	w.database("app.db", noise(w.rng, 2*testPage), true)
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
	data[7] = 2
	sum := sha256.Sum256(slices.Concat(data[:sumOffset], data[preambleSize:][:int(data[10])<<8|int(data[11])]))
	copy(data[sumOffset:], sum[:])
	err := w.readAll(0)
	if !errors.Is(err, ErrNewer) || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "format 2") {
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
		w.h = NewRepository(faulty, t.TempDir()).History("h1")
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
		"corrupt round": func(m *memory) { m.objects[m.keys(roundsFolder)[1]][600]++ },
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

func TestASkippedTransactionOrAPartialFirstSegmentIsDamage(t *testing.T) {
	for _, op := range []Op{Append, Set} {
		w := newWriter(t, newMemory())
		w.database("app.db", noise(w.rng, 4*testPage), true)
		w.save()
		w.txids["app.db"]++
		w.scribble("app.db")
		w.next.Changes[0].Op = op
		w.save()
		wantDamage(t, w.readAll(0), "rounds/0000000000000002")
	}
}

func TestNothingIsWrittenOutsideTheFolder(t *testing.T) {
	outside := t.TempDir()
	empty := [][]stored{nil}
	link := &item{path: "link", kind: Symlink, target: outside}
	for name, items := range map[string][]*item{
		"parent":          {{path: "../x", kind: File, runs: empty}},
		"absolute":        {{path: outside + "/x", kind: File, runs: empty}},
		"inner parent":    {{path: "a/../../x", kind: Folder}},
		"no name":         {{path: "", kind: Folder}},
		"top as a link":   {{path: ".", kind: Symlink, target: outside}},
		"through a link":  {link, {path: "link/x", kind: File, runs: empty}},
		"far past a link": {link, {path: "link/a/b", kind: Folder}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWriter(t, newMemory())
			x, self := &index{}, &object{key: w.h.roundKey(1, 1, 0)}
			for _, it := range items {
				x.changes = append(x.changes, change{Set, it})
			}
			ok(t, w.h.put(t.Context(), self.key, x.encode(self, nil)))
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
		"missing payload": func(r *Round) { r.Payloads = nil },
		"changed payload": func(r *Round) { r.Payloads[0].Read = func([]byte) error { return nil } },
		"failed read":     func(r *Round) { r.Payloads[0].Read = func([]byte) error { return errInjected } },
		"huge piece":      func(r *Round) { r.Changes[0].Pieces[0].Size = MaxPiece + 1 },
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
