package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/storage/store/storetest"
)

func TestRoundsThinToHoursAndThenToTheNewest(t *testing.T) {
	w := newWriter(t, newMemory())
	for i := range 7 {
		w.now = dawn.Add(time.Duration(i) * 20 * time.Minute)
		w.file("f", noise(w.rng, 10))
		w.save()
	}
	for _, step := range []struct {
		points []string
		next   time.Duration
	}{
		{[]string{"1.7", "1.6", "1.5", "1.4", "1.3", "1.2", "1.1"}, day + 40*time.Minute},
		{[]string{"1.7", "1.6", "1.5", "1.4", "1.3"}, day + 100*time.Minute},
		{[]string{"1.7", "1.6", "1.3"}, week + 40*time.Minute},
		{[]string{"1.7", "1.6"}, week + 100*time.Minute},
	} {
		tidied := w.tidy(week)
		w.wantPoints(step.points...)
		w.now = dawn.Add(step.next)
		if tidied.Base != 7 || !tidied.Next.Equal(w.now) {
			t.Fatalf("%+v, want the next at %s", tidied, w.now)
		}
	}
	if next := w.tidy(week).Next; !next.IsZero() {
		t.Errorf("the newest point is to expire at %s", next)
	}
	w.wantPoints("1.7")
	for _, at := range []claim.Position{{Epoch: 1, Round: 3}, {Epoch: 1, Round: 8}, {Epoch: 2, Round: 1}, {Epoch: 1}} {
		if _, err := w.h.Load(t.Context(), at); fault.CodeOf(err) != fault.NotFound {
			t.Errorf("load %s: %v", at, err)
		}
	}
}

func TestEpochsAreOrderedByNumberAndEndOnlyBehindALiveSource(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	// The clock runs backwards. Epoch 2 is abandoned, and 4 is being prepared.
	for _, epoch := range []uint64{1, 2, 4, 3} {
		w.begin(epoch)
		w.now = w.now.Add(-time.Hour)
		w.file("f", noise(w.rng, 10))
		w.save()
		if epoch == 1 {
			w.markLive("first")
		}
	}
	wantEpochs := func(want ...uint64) {
		t.Helper()
		if got, err := w.h.epochs(t.Context()); err != nil || !slices.Equal(got, want) {
			t.Fatal(got, err)
		}
	}
	w.now = w.now.Add(2 * week)
	w.tidy(week)
	wantEpochs(4, 3, 2, 1)
	w.wantPoints("3.1", "1.1")

	w.markLive("restore")
	if next := w.tidy(week).Next; !next.Equal(w.now.Add(week)) {
		t.Errorf("the first epoch is to end at %s", next)
	}
	wantEpochs(4, 3, 1)
	if list, err := w.h.Points(t.Context(), 3); err != nil || list[0].Cause != "restore" || list[1].Cause != "first" {
		t.Fatal(list, err)
	}
	w.now = w.now.Add(week)
	w.tidy(week)
	wantEpochs(4, 3)
	wantRestored(t, w.newest(), w.folder)
}

func TestPacksStayFewAndALargeFileIsNotRewritten(t *testing.T) {
	m := newMemory()
	w := newWriter(t, m)
	w.file("app.db", noise(w.rng, 2*smallPack))
	w.save()
	first := m.keys(packsFolder)[0]
	for i := range 40 {
		w.scribble("app.db")
		w.file(fmt.Sprint("f", i), noise(w.rng, 2000))
		w.save()
		w.tidy(week)
	}
	w.tidy(0)
	if packs := m.keys(packsFolder); len(packs) > 7 || packs[0] != first {
		t.Errorf("the packs are %v", packs)
	}
	wantInMemory(t, w.newest(), w.folder)

	w.file("app.db", w.pages(3))
	w.save()
	w.tidy(0)
	if m.size() > 150_000 {
		t.Errorf("after the file was replaced, %d bytes are left", m.size())
	}
	wantInMemory(t, w.newest(), w.folder)
}

func TestNothingIsDeletedUnderAPinOrWithoutTheGuard(t *testing.T) {
	w, m := layered(t)
	w.tidy(week)
	before := m.keys("")
	release := w.h.repo.History("h1").Pin()
	w.now = w.now.Add(week)
	for retention, retry := range map[time.Duration]time.Duration{0: minPinnedRetry, 2 * time.Second: 2 * time.Second, time.Hour: maxPinnedRetry} {
		if next := w.tidy(retention).Next; !next.Equal(w.now.Add(retry)) {
			t.Errorf("with a retention of %s, a pinned history is next tidied after %s", retention, next.Sub(w.now))
		}
	}
	if err := w.h.Erase(t.Context(), nil); err == nil {
		t.Error("a pinned history is erased")
	}
	release()
	release()

	policy := w.policy(0)
	policy.Guard = func(context.Context) error { return errInjected }
	_, err := w.h.Tidy(t.Context(), policy)
	if !errors.Is(err, errInjected) || !errors.Is(w.h.Erase(t.Context(), policy.Guard), errInjected) || !slices.Equal(before, m.keys("")) {
		t.Fatal(err, m.keys(""))
	}
	w.tidy(0)
	w.wantPoints("1.5")
	if len(w.h.repo.busy) > 0 {
		t.Error("an unused history takes memory")
	}
}

func TestAPinWaitsForTheDeleteUnderWay(t *testing.T) {
	w, m := layered(t)
	faulty := &storetest.Faulty{Store: m}
	w.h = NewRepository(faulty, testKey, t.TempDir()).History("h1")
	seen, release := make(chan []string, 1), make(chan func(), 1)
	var once sync.Once
	faulty.SetHook(func(_ context.Context, call storetest.Call) error {
		if len(call.Keys) > 0 {
			once.Do(func() {
				started := make(chan struct{})
				go func() {
					close(started)
					release <- w.h.Pin()
					seen <- m.keys("")
				}()
				<-started
			})
		}
		return nil
	})
	w.tidy(0)
	if atPin := <-seen; !slices.Equal(atPin, m.keys("")) {
		t.Errorf("objects went after the pin was granted: %v", atPin)
	}
	(<-release)()
}

func TestPacksOfARoundOnItsWayAreKept(t *testing.T) {
	faulty := &storetest.Faulty{Store: newMemory()}
	w := newWriter(t, faulty)
	w.save()
	w.save()
	faulty.SetHook(func(ctx context.Context, call storetest.Call) error {
		if strings.Contains(call.Key, "rounds/0000000000000003") && !call.After {
			faulty.SetHook(nil)
			w.tidy(0)
		}
		return nil
	})
	w.file("large", noise(w.rng, packSize+10))
	w.save()
	w.wantPoints("1.3", "1.2")
	wantInMemory(t, w.newest(), w.folder)
}

func TestAnotherNodesTidyAtAnyMomentOfALoadHidesNothing(t *testing.T) {
	for moment := int64(1); moment <= 3; moment++ {
		w, m := layered(t)
		faulty := &storetest.Faulty{Store: m}
		var once sync.Once
		faulty.SetHook(func(context.Context, storetest.Call) error {
			if faulty.Calls() >= moment {
				once.Do(func() {
					if _, err := w.h.Tidy(t.Context(), w.policy(0)); err != nil {
						t.Error(err)
					}
				})
			}
			return nil
		})
		point, err := NewRepository(faulty, testKey, "").History("h1").Newest(t.Context(), claim.Position{Epoch: 1})
		ok(t, err)
		wantInMemory(t, point, w.folder)
	}
}

func TestTidyRunsBesideTheWriter(t *testing.T) {
	w := newWriter(t, storetest.Dir(t))
	w.file("app.db", w.pages(20))
	w.save()
	policy := w.policy(0)
	ctx, stop := context.WithCancel(t.Context())
	var tidier sync.WaitGroup
	defer tidier.Wait()
	defer stop()
	tidier.Go(func() {
		for ctx.Err() == nil {
			if _, err := w.h.Tidy(ctx, policy); err != nil && !errors.Is(err, context.Canceled) {
				t.Error(err)
				return
			}
		}
	})
	for range 40 {
		w.scribble("app.db")
		w.save()
		release := w.h.Pin()
		wantInMemory(t, w.newest(), w.folder)
		release()
	}
}

func TestEraseRemovesLiveRecordsFirstAndOnlyItsOwnHost(t *testing.T) {
	w, m := layered(t)
	w.begin(2)
	w.save()
	w.markLive("second")
	ok(t, w.h.repo.History("h10").MarkLive(t.Context(), 1, Live{}))
	objects := len(m.objects)
	ok(t, w.h.Erase(t.Context(), func(context.Context) error {
		if records := len(m.keys(liveName)); records > 1 && objects-len(m.objects) != 3-records {
			t.Error("data goes before the live records")
		}
		return nil
	}))
	if left := m.keys(""); !slices.Equal(left, []string{"hosts/h10/0000000000000001/live"}) {
		t.Fatal(left)
	}
}

func TestNoBaseIsSealedWithoutTheGuard(t *testing.T) {
	w, m := layered(t)
	before := m.keys(sealSuffix)
	policy := w.policy(week)
	policy.Guard = func(context.Context) error { return errInjected }
	_, err := w.h.Tidy(t.Context(), policy)
	if after := m.keys(sealSuffix); !errors.Is(err, errInjected) || !slices.Equal(before, after) {
		t.Fatal(err, after)
	}
}
