package history

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/storage/blocks"
)

func TestASmallDeletedFileLeavesAWellUsedPackWhenItsLastPointExpires(t *testing.T) {
	for _, deleted := range []string{"a", "c", "e"} {
		for _, moved := range []bool{false, true} {
			m := newMemory()
			w := newWriter(t, m)
			for i, path := range []string{"a", "b", "c", "d", "e"} {
				w.file(path, noise(w.rng, 100+i%2*600_000))
			}
			w.save()
			w.markLive("first")
			pack := m.keys(packsFolder)[0]
			w.now = w.now.Add(2 * time.Hour)
			w.remove(deleted)
			w.save()
			if moved {
				w.branch(2, w.folder)
				w.save()
				w.markLive("moved")
			}
			for next := w.tidy(week).Next; !next.IsZero(); next = w.tidy(week).Next {
				if !next.After(w.now) || next.After(dawn.Add(week+2*time.Hour)) {
					t.Fatalf("at %s, the next tidy is at %s", w.now, next)
				}
				if w.now.Before(dawn.Add(week)) && m.objects[pack] == nil {
					t.Fatalf("the pack is gone at %s", w.now)
				}
				w.now = next
			}
			if m.objects[pack] != nil || len(packsWithRemains(w.newest())) > 0 {
				t.Errorf("%q (moved: %t) is still in %v", deleted, moved, m.keys(packsFolder))
			}
			wantInMemory(t, w.newest(), w.folder)
		}
	}
}

func TestOverwrittenPagesRewriteALargePackAtMostOnce(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	w.file("app.db", noise(w.rng, 2*smallPack))
	w.save()
	large := map[string]bool{}
	for i := range 10 {
		// The first page is in every commit, and lies at the edge of its pack.
		data := bytes.Clone(w.folder["app.db"])
		data[0]++
		data[(7+40*i)*blocks.Size]++
		w.file("app.db", data)
		w.save()
		w.tidy(0)
		for key, data := range m.snapshot() {
			if len(data) > smallPack {
				large[key] = true
			}
		}
	}
	if len(large) != 1 {
		t.Errorf("the database was written as %v", large)
	}
	wantInMemory(t, w.newest(), w.folder)
}

func TestASleeperInFormat1LosesItsOldPointsOnTime(t *testing.T) {
	m := readDump(t, "testdata/format-1.txt")
	w := newWriter(t, m)
	ok(t, w.h.EraseEpochs(t.Context(), 1, 1, nil))
	before := m.keys("")
	w.Position, w.now = claim.Position{Epoch: 2, Round: 3}, dawn.Add(2*day)
	w.now = w.tidy(week).Next
	if !w.now.Equal(dawn.Add(week)) {
		t.Fatalf("the first point is to expire at %s", w.now)
	}
	policy := w.policy(week)
	policy.Keep = []claim.Position{{Epoch: 2, Round: 1}}
	_, err := w.h.Tidy(t.Context(), policy)
	ok(t, err)
	w.wantAt(2, 1, contents{"app.db": repeated("ab", 512), "note": []byte("text")})

	if next := w.tidy(week).Next; !next.IsZero() {
		t.Errorf("the newest point's base is to expire at %s", next)
	}
	w.wantPoints("2.3", "2.2")
	w.wantAt(2, 3, contents{"app.db": repeated("ec", 512), "dir/moved": []byte("text")})
	for _, key := range m.keys("") {
		if !slices.Contains(before, key) {
			t.Errorf("%s was written", key)
		}
	}
}
