package store_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

var (
	oldPlace, newPlace = store.Place{ID: "old"}, store.Place{ID: "new"}

	onOld, onNew = store.Route{Main: oldPlace}, store.Route{Main: newPlace}
	mirrored     = store.Route{Main: oldPlace, Mirror: newPlace}
	turned       = store.Route{Main: newPlace, Mirror: oldPlace}
)

// migration is a Switch over two stores.
type migration struct {
	*store.Switch
	route    atomic.Pointer[store.Route]
	old, new *storetest.Faulty
}

func migrate(route store.Route, from, to store.Store) *migration {
	m := &migration{old: &storetest.Faulty{Store: from}, new: &storetest.Faulty{Store: to}}
	m.route.Store(&route)
	m.Switch = store.NewSwitch(func() store.Route { return *m.route.Load() }, func(_ context.Context, p store.Place) (store.Store, error) {
		return map[store.Place]store.Store{oldPlace: m.old, newPlace: m.new}[p], nil
	})
	return m
}

// idle does nothing, and does it without allocating.
type idle struct {
	store.Store
	closed atomic.Int32
}

func (*idle) Put(context.Context, string, []byte) error { return nil }
func (*idle) Delete(context.Context, ...string) error   { return nil }
func (s *idle) Close() error                            { s.closed.Add(1); return nil }

func failOn(op storetest.Op) storetest.Hook {
	return func(_ context.Context, call storetest.Call) error {
		if call.Op == op {
			return errInjected
		}
		return nil
	}
}

func TestASwitchConforms(t *testing.T) {
	for name, route := range map[string]store.Route{"alone": onOld, "mirrored": mirrored} {
		t.Run(name, func(t *testing.T) {
			storetest.Conformance(t, func(t *testing.T) store.Store {
				return migrate(route, storetest.S3(t).Open(t), storetest.S3(t).Open(t))
			})
		})
	}
}

func TestTheMirrorHasAllThatIsVisibleWhicheverStoreFails(t *testing.T) {
	m, ctx := migrate(mirrored, storetest.Dir(t), storetest.Dir(t)), t.Context()
	must(t, m.Put(ctx, "kept", nil))
	for _, failing := range []*storetest.Faulty{m.new, m.old} {
		failing.SetHook(failOn(storetest.Put))
		says(t, m.Put(ctx, "added", nil), "injected")
		wantKeys(t, m, "kept")
		failing.SetHook(nil)
	}
	for _, failing := range []*storetest.Faulty{m.old, m.new} {
		failing.SetHook(failOn(storetest.Delete))
		says(t, m.Delete(ctx, "kept"), "injected")
		wantKeys(t, m.new, "added", "kept")
		failing.SetHook(nil)
	}
}

func TestAwaitCallsWaitsForEarlierWritesOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, ctx := migrate(onOld, &idle{}, &idle{}), t.Context()
		unblock := map[string]chan struct{}{"put": make(chan struct{}), "delete": make(chan struct{}), "later": make(chan struct{})}
		defer close(unblock["later"])
		m.old.SetHook(func(_ context.Context, call storetest.Call) error { <-unblock[call.Key]; return nil })
		go func() { _ = m.Put(ctx, "put", nil) }()
		go func() { _ = m.Delete(ctx, "delete") }()
		synctest.Wait()
		m.route.Store(&onNew)
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		says(t, m.AwaitCalls(brief), "deadline")

		awaited := make(chan error, 1)
		go func() { awaited <- m.AwaitCalls(ctx) }()
		synctest.Wait()
		must(t, m.Put(ctx, "unhindered", nil))
		m.new.SetHook(func(context.Context, storetest.Call) error { <-unblock["later"]; return nil })
		go func() { _ = m.Put(ctx, "later", nil) }()
		for _, key := range []string{"put", "delete"} {
			synctest.Wait()
			if len(awaited) > 0 {
				t.Fatalf("AwaitCalls returned before the %s ended", key)
			}
			close(unblock[key])
		}
		must(t, <-awaited)
	})
}

func TestFailingForCountsFailuresAndHangsButNotCancellations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, ctx := migrate(onOld, &idle{}, nil), t.Context()
		m.old.SetHook(func(ctx context.Context, call storetest.Call) error {
			if call.Key == "hang" {
				<-ctx.Done()
				return ctx.Err()
			}
			return map[string]error{"fail": errInjected, "fail/": errInjected, "none": store.ErrNotFound}[call.Key]
		})
		want := func(after, failing time.Duration) {
			t.Helper()
			time.Sleep(after)
			if got := m.FailingFor(); got != failing {
				t.Errorf("failing for %v, want %v", got, failing)
			}
		}
		want(time.Hour, 0)
		for range m.List(ctx, "fail/", "") {
			want(time.Second, time.Second)
		}
		_ = m.Put(ctx, "fail", nil)
		want(time.Second, 2*time.Second)
		_, _ = m.Get(ctx, "none", 0, -1)
		want(time.Second, 0)

		hanging, cancel := context.WithCancel(ctx)
		go func() { _ = m.Put(hanging, "hang", nil) }()
		want(time.Second, 0)
		want(9*time.Second, 10*time.Second)
		must(t, m.Put(ctx, "fine", nil))
		want(time.Second, 0)
		cancel()
		want(time.Minute, 0)

		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = m.Put(brief, "hang", nil)
		want(0, time.Second)
		must(t, m.Put(ctx, "fine", nil))
		_ = m.Put(brief, "hang", nil)
		want(time.Second, 0)
	})
}

func TestAPlaceIsOpenedOnceRetriedAfterAFailureAndClosedWithTheSwitch(t *testing.T) {
	s, ctx := &idle{}, t.Context()
	var opens atomic.Int32
	sw := store.NewSwitch(func() store.Route { return onOld }, func(context.Context, store.Place) (store.Store, error) {
		if opens.Add(1) == 1 {
			return nil, store.ErrNotFound
		}
		return s, nil
	})
	_, err := sw.Get(ctx, "k", 0, -1)
	says(t, err, "open the store")
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() { _ = sw.Put(ctx, "k", nil) })
	}
	callers.Wait()
	if n := testing.AllocsPerRun(100, func() { _ = sw.Put(ctx, "k", nil) }); n != 0 {
		t.Errorf("a Put allocates %v times", n)
	}
	reached, err := sw.StoreAt(ctx, oldPlace)
	must(t, err)
	must(t, errors.Join(reached.Close(), sw.Close(), sw.Close()))
	says(t, sw.Put(ctx, "k", nil), "closed")
	if opens.Load() != 2 || s.closed.Load() != 1 {
		t.Errorf("%d opens and %d closes", opens.Load(), s.closed.Load())
	}
}
