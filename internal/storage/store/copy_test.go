package store_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func wantKeys(t *testing.T, s store.Store, want ...string) {
	t.Helper()
	if got := storetest.Keys(t, s, "", ""); !slices.Equal(got, want) {
		t.Errorf("the store has %q, want %q", got, want)
	}
}

func filled(t *testing.T, objects map[string]string) store.Store {
	s := storetest.Dir(t)
	for key, text := range objects {
		must(t, s.Put(t.Context(), key, []byte(text)))
	}
	return s
}

func wantObjects(t *testing.T, s store.Store, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, key := range storetest.Keys(t, s, "", "") {
		data, err := store.Read(t.Context(), s, key, 0, -1)
		must(t, err)
		got[key] = string(data)
	}
	if !maps.Equal(got, want) {
		t.Errorf("the store has %q, want %q", got, want)
	}
}

// at runs do once, at the first call that is like this one.
func at(s *storetest.Faulty, like storetest.Call, do func()) {
	var done atomic.Bool
	s.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.Op == like.Op && call.Key == like.Key && call.After == like.After && !done.Swap(true) {
			do()
		}
		return nil
	})
}

func TestCopyMakesTheStoresEqualButForIdentityAndProbes(t *testing.T) {
	const newID = `{"format":1,"id":"new"}`
	from := filled(t, map[string]string{"store.json": `{"format":1,"id":"old"}`, "probes/p/a": "p", "a/b": "12", "a.b": "", "m": "same", "n": "long"})
	to := &storetest.Faulty{Store: filled(t, map[string]string{"store.json": newID, "probes/q/a": "q", "0": "x", "m": "same", "n": "l", "z/z": "x"})}
	at(to, storetest.Call{Op: storetest.Put, Key: "m"}, func() { t.Error("an equal object was written") })
	var total string
	must(t, store.Copy(t.Context(), from, to, func(objects int, bytes int64) { total = fmt.Sprint(objects, bytes) }))
	wantObjects(t, to, map[string]string{"store.json": newID, "probes/q/a": "q", "a/b": "12", "a.b": "", "m": "same", "n": "long"})
	if total != "4 10" {
		t.Errorf("progress ended at %s", total)
	}
}

func TestOnlyAStoreWithNoContentIsEmpty(t *testing.T) {
	for key, want := range map[string]bool{"store.json": true, "probes/p/a": true, "a/store.json": false, "z": false} {
		if got, err := store.Empty(t.Context(), filled(t, map[string]string{key: ""})); got != want || err != nil {
			t.Errorf("with %s: %v, %v", key, got, err)
		}
	}
	s := &storetest.Faulty{Store: storetest.Dir(t)}
	s.SetHook(failOn(storetest.List))
	_, err := store.Empty(t.Context(), s)
	says(t, err, "injected")
}

func TestCopyNeverUndoesAMirroredWrite(t *testing.T) {
	ctx := t.Context()
	copyPuts := storetest.Call{Op: storetest.Put, Key: "k"}
	start := func(t *testing.T, objects map[string]string) *migration {
		return migrate(mirrored, filled(t, objects), storetest.Dir(t))
	}
	t.Run("a delete overtakes the copy", func(t *testing.T) {
		m := start(t, map[string]string{"k": "v1"})
		at(m.new, copyPuts, func() { must(t, m.Delete(ctx, "k")) })
		must(t, m.Copy(ctx, mirrored, nil))
		wantKeys(t, m.new)
	})
	t.Run("a rewrite overtakes the copy", func(t *testing.T) {
		m := start(t, map[string]string{"k": "v1"})
		at(m.new, copyPuts, func() { must(t, m.Put(ctx, "k", []byte("v2"))) })
		must(t, m.Copy(ctx, mirrored, nil))
		wantObjects(t, m.new, map[string]string{"k": "v2"})
	})
	for name, objects := range map[string]map[string]string{"write": nil, "rewrite": {"k": "first"}} {
		t.Run("a whole copy runs between the halves of a "+name, func(t *testing.T) {
			m := start(t, objects)
			at(m.old, copyPuts, func() { must(t, m.Copy(ctx, mirrored, nil)) })
			must(t, m.Put(ctx, "k", []byte("v2")))
			wantObjects(t, m.new, map[string]string{"k": "v2"})
		})
	}
	t.Run("a write ends just before the copy takes it for a stray", func(t *testing.T) {
		m := start(t, nil)
		must(t, m.new.Put(ctx, "k", []byte("v")))
		at(m.new, storetest.Call{Op: storetest.Delete, Key: "k"}, func() { must(t, m.old.Put(ctx, "k", []byte("v"))) })
		must(t, m.Copy(ctx, mirrored, nil))
		wantObjects(t, m.new, map[string]string{"k": "v"})
	})
}

func TestACopyThatDiesAtAnyCallFailsAndCanBeRepeated(t *testing.T) {
	want := map[string]string{"a": "1", "c": "3"}
	from := filled(t, want)
	for dieAt, died := int32(1), true; died; dieAt++ {
		m := migrate(mirrored, from, filled(t, map[string]string{"b": "stray"}))
		var step atomic.Int32
		hook := func(context.Context, storetest.Call) error {
			if step.Add(1) == dieAt {
				return errInjected
			}
			return nil
		}
		m.old.SetHook(hook)
		m.new.SetHook(hook)
		err := store.Copy(t.Context(), m.old, m.new, nil)
		died = step.Load() >= dieAt
		if died != (err != nil) {
			t.Fatalf("at step %d: %v", dieAt, err)
		}
		must(t, store.Copy(t.Context(), from, m.new.Store, nil))
		wantObjects(t, m.new.Store, want)
	}
}

type garbling struct{ store.Store }

func (g garbling) Put(ctx context.Context, key string, data []byte) error {
	return g.Store.Put(ctx, key, make([]byte, len(data)))
}

func TestCopyLeavesNoObjectThatReadsBackWrong(t *testing.T) {
	to := storetest.Dir(t)
	says(t, store.Copy(t.Context(), filled(t, map[string]string{"k": "v"}), garbling{to}, nil), "does not read back")
	wantKeys(t, to)
}

func TestCopyDeletesNothingOnTheWordOfAnEmptiedSource(t *testing.T) {
	m, ctx := migrate(mirrored, storetest.Dir(t), filled(t, map[string]string{"k": "v"})), t.Context()
	must(t, errors.Join(store.Initialize(ctx, m.old, "old"), store.Initialize(ctx, m.new, "new")))
	at(m.old, storetest.Call{Op: storetest.List}, func() { must(t, m.old.Store.Delete(ctx, "store.json")) })
	for range 2 {
		says(t, m.Copy(ctx, mirrored, nil), "emptied")
		wantKeys(t, m.new, "k", "store.json")
	}
}

func TestACopyThatOutlivesItsRouteDeletesNothing(t *testing.T) {
	m, ctx := migrate(mirrored, storetest.Dir(t), storetest.Dir(t)), t.Context()
	at(m.new, storetest.Call{Op: storetest.List}, func() {
		m.route.Store(&onNew)
		must(t, m.Put(ctx, "k", nil))
	})
	says(t, m.Copy(ctx, mirrored, nil), "moved on")
	wantKeys(t, m.new, "k")
}

func TestAMigrationUnderLoadKeepsExactlyWhatWasAcknowledged(t *testing.T) {
	m, ctx := migrate(onOld, storetest.Dir(t), storetest.S3(t).Open(t)), t.Context()
	var (
		mu      sync.Mutex
		want    = map[string]string{}
		writers errgroup.Group
		stop    atomic.Bool
		wrote   = make(chan struct{})
	)
	for w := range 4 {
		writers.Go(func() error {
			for n := 0; !stop.Load(); n++ {
				key, gone := fmt.Sprintf("w%d/%d", w, n), fmt.Sprintf("w%d/%d", w, n/2-1)
				if err := errors.Join(m.Put(ctx, key, []byte(key)), m.Delete(ctx, gone)); err != nil {
					t.Error(err)
				}
				mu.Lock()
				want[key] = key
				delete(want, gone)
				mu.Unlock()
				select {
				case wrote <- struct{}{}:
				default:
				}
			}
			return nil
		})
	}
	for _, route := range []store.Route{onOld, mirrored, turned, onNew} {
		m.route.Store(&route)
		err := m.AwaitCalls(ctx)
		if route == mirrored {
			err = errors.Join(err, m.Copy(ctx, route, nil))
		}
		if err != nil {
			t.Error(err)
		}
		for range 24 {
			<-wrote
		}
	}
	stop.Store(true)
	must(t, writers.Wait())
	wantObjects(t, m.new, want)
}
