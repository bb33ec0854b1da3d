package history

import (
	"context"
	"errors"
	"slices"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/storage/store/storetest"
)

// withEpochs has the live epochs 1 to 3, and an abandoned fourth.
func withEpochs(t *testing.T) (*writer, *memory) {
	w, m := layered(t)
	for epoch := uint64(2); epoch <= 4; epoch++ {
		w.begin(epoch)
		w.save()
		if epoch < 4 {
			w.markLive("moved")
		}
	}
	return w, m
}

func wantLastLive(t *testing.T, h *History, want uint64) {
	t.Helper()
	if got, err := h.LastLive(t.Context()); got != want || err != nil {
		t.Errorf("the last live epoch is %d, %v; want %d", got, err, want)
	}
}

func TestLastLiveNeverSkipsARecordThatItCannotRead(t *testing.T) {
	w, m := withEpochs(t)
	wantLastLive(t, w.h.repo.History("none"), 0)
	wantLastLive(t, w.h, 3)
	m.objects[w.h.epochPrefix(3)+liveName] = []byte("rot")
	wantLastLive(t, w.h, 3)

	faulty := &storetest.Faulty{Store: m}
	faulty.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.Key == w.h.epochPrefix(3)+liveName {
			return errInjected
		}
		return nil
	})
	if epoch, err := NewRepository(faulty, testKey, "").History("h1").LastLive(t.Context()); !errors.Is(err, errInjected) {
		t.Errorf("with a failing store: %d, %v", epoch, err)
	}
}

func TestEraseEpochsRemovesItsRangeOnlyAndTheNewestLast(t *testing.T) {
	w, m := withEpochs(t)
	before := m.keys("")
	if err := w.h.EraseEpochs(t.Context(), 2, 3, func(context.Context) error { return errInjected }); !errors.Is(err, errInjected) || !slices.Equal(m.keys(""), before) {
		t.Fatalf("against its guard: %v", err)
	}
	want := slices.Concat(m.keys(w.h.epochPrefix(1)), m.keys(w.h.epochPrefix(4)))
	ok(t, w.h.EraseEpochs(t.Context(), 2, 3, func(context.Context) error {
		if len(m.keys(w.h.epochPrefix(2))) > 0 {
			wantLastLive(t, w.h, 3)
		}
		return nil
	}))
	if left := m.keys(Prefix("h1")); !slices.Equal(left, want) {
		t.Errorf("left %q", left)
	}
}

func TestAHostIsFoundAndRestoredWithoutAnyWrite(t *testing.T) {
	w, m := layered(t)
	faulty := &storetest.Faulty{Store: m}
	faulty.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.Op == storetest.Put || call.Op == storetest.Delete {
			t.Errorf("%s %s", call.Op, call.Key)
		}
		return nil
	})
	repository := NewRepository(faulty, testKey, t.TempDir())
	if names, err := repository.Incarnations(t.Context()); err != nil || !slices.Equal(names, []string{"h1"}) {
		t.Fatal(names, err)
	}
	h := repository.History("h1")
	wantLastLive(t, h, 1)
	newest, err := h.Newest(t.Context(), claim.Position{Epoch: 1})
	ok(t, err)
	wantRestored(t, newest, w.folder)
	loaded, err := h.Load(t.Context(), w.Position)
	ok(t, err)
	wantRestored(t, loaded, w.folder)
}
