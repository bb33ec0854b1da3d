package history

import (
	"slices"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/storage/blocks"
)

func TestANewEpochUploadsOnlyWhatDiffersAndOutlivesItsSource(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	w.file("app.db", noise(w.rng, 2*smallPack))
	w.save()
	w.markLive("first")
	before := m.size()
	w.branch(2, w.folder)
	changed := slices.Clone(w.folder["app.db"])
	changed[smallPack]++
	w.file("app.db", changed)
	w.save()
	w.markLive("moved")
	if sent := m.size() - before; sent > 2*blocks.Size {
		t.Errorf("the new epoch took %d bytes", sent)
	}
	w.tidy(0)
	w.wantPoints("2.1")
	if left := m.keys(w.h.epochPrefix(1)); len(left) != 1 {
		t.Errorf("the first epoch has %v, and not just its pack", left)
	}
	wantRestored(t, w.newest(), w.folder)
}

func TestADeletedFileLeavesTheStoreThoughTheHostSleepsAfterAMove(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	w.file("kept", []byte("text"))
	w.file("deleted", noise(w.rng, 100_000))
	w.save()
	w.markLive("first")
	w.remove("deleted")
	w.save()
	w.branch(2, w.folder)
	w.save()
	w.markLive("moved")
	w.now = w.now.Add(week)
	w.tidy(week)
	if m.size() > 2000 {
		t.Errorf("%d bytes are left in %v", m.size(), m.keys(""))
	}
	wantRestored(t, w.newest(), w.folder)

	// The first round still names what is gone, which is no damage.
	w.branch(3, w.folder)
	w.save()
	w.save()
	w.tidy(0)
}

func TestOnlyTheNewestPointOfTheSameHistoryIsShared(t *testing.T) {
	w, m := layered(t)
	parent, err := w.h.Parent(t.Context(), w.Position)
	ok(t, err)
	loaded, err := w.h.Load(t.Context(), w.Position)
	ok(t, err)
	first, before := claim.Position{Epoch: 2, Round: 1}, m.keys("")
	for name, err := range map[string]error{
		"a loaded point": w.h.Upload(t.Context(), &Round{Position: first, Parent: loaded}, nil),
		"a later round":  w.h.Upload(t.Context(), &Round{Position: claim.Position{Epoch: 2, Round: 2}, Parent: parent}, nil),
		"the same epoch": w.h.Upload(t.Context(), &Round{Position: claim.Position{Epoch: 1, Round: 1}, Parent: parent}, nil),
		"another host":   w.h.repo.History("h2").Upload(t.Context(), &Round{Position: first, Parent: parent}, nil),
		"another store":  w.h.repo.In(newMemory()).History("h1").Upload(t.Context(), &Round{Position: first, Parent: parent}, nil),
	} {
		if err == nil || !slices.Equal(before, m.keys("")) {
			t.Errorf("%s: %v", name, err)
		}
	}
	delete(m.objects, m.keys(packsFolder)[0])
	if parent, err := w.h.Parent(t.Context(), w.Position); parent != nil || err != nil {
		t.Errorf("a point that lacks a pack is offered for sharing: %v", err)
	}
}
