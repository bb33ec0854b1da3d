package capacity

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// fakeHost is a host that sleeps when asked, unless it is told otherwise.
type fakeHost struct {
	*Slot
	used                      time.Time
	inUse, busy, hangs        atomic.Bool
	size, asked, measurements atomic.Int64
	// forked is the part of size that is counted twice.
	forked, aborted atomic.Int64
}

func (g *fakeHost) Quiet() time.Duration {
	if g.inUse.Load() {
		return 0
	}
	return time.Since(g.used)
}

func (g *fakeHost) Yield() {
	g.asked.Add(1)
	go func() {
		if g.busy.Load() {
			g.Serve(g)
			return
		}
		g.Stopping(true)
		if !g.hangs.Load() {
			g.Leave()
		}
	}()
}

func (g *fakeHost) Abort(string) { g.aborted.Add(1) }

func (g *fakeHost) ProportionalMemory() int64 { return g.size.Load() - g.forked.Load() }

func (g *fakeHost) Busy() bool { return g.busy.Load() }

func (g *fakeHost) Memory() int64 {
	g.measurements.Add(1)
	return g.size.Load()
}

// scene is a pool on a fake clock.
type scene struct {
	*Pool
	t     *testing.T
	slots []*Slot
}

func withPool(t *testing.T, limits Limits, test func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{Pool: New(limits), t: t}
		defer func() {
			for _, slot := range s.slots {
				slot.Leave()
			}
			advance(time.Minute)
		}()
		test(s)
	})
}

func advance(span time.Duration) {
	time.Sleep(span)
	synctest.Wait()
}

func (s *scene) ask(app string, guess int64) *Slot {
	slot := s.Ask(app, guess)
	s.slots = append(s.slots, slot)
	return slot
}

// awake admits a host that was last used some time ago.
func (s *scene) awake(ago time.Duration, size int64) *fakeHost {
	s.t.Helper()
	g := &fakeHost{Slot: s.ask("app", size), used: time.Now().Add(-ago)}
	g.size.Store(size)
	s.granted("a host that fits", g.Slot, true)
	g.Serve(g)
	return g
}

func (s *scene) granted(what string, slot *Slot, want bool) {
	s.t.Helper()
	got := false
	select {
	case <-slot.Granted():
		got = true
	default:
	}
	equal(s.t, what+" has a slot", got, want)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestWakesGetSlotsInTheOrderTheyAsked(t *testing.T) {
	withPool(t, Limits{Awake: 1}, func(s *scene) {
		first, gaveUp, second, third := s.ask("a", 0), s.ask("a", 0), s.ask("a", 0), s.ask("a", 0)
		gaveUp.Leave()
		s.granted("the second", second, false)
		first.Leave()
		first.Leave()
		s.granted("the one that gave up", gaveUp, false)
		s.granted("the second", second, true)
		s.granted("the third", third, false)
		equal(s.t, "usage", s.Usage(), Usage{Awake: 1, Waiting: 1})
	})
}

func TestASmallHostDoesNotOvertakeALargeOneWhichGetsInAlone(t *testing.T) {
	withPool(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		first, large, small := s.ask("a", 10), s.ask("b", 500), s.ask("a", 10)
		s.granted("the small one", small, false)
		first.Leave()
		s.granted("the large one", large, true)
		s.granted("the small one", small, false)
	})
}

func TestOnlyTheLeastRecentlyUsedHostsSleep(t *testing.T) {
	withPool(t, Limits{Awake: 4}, func(s *scene) {
		recent, oldest, inUse, old := s.awake(time.Second, 0), s.awake(time.Hour, 0), s.awake(2*time.Hour, 0), s.awake(time.Minute, 0)
		inUse.inUse.Store(true)
		asked := func() [4]int64 {
			return [4]int64{oldest.asked.Load(), old.asked.Load(), recent.asked.Load(), inUse.asked.Load()}
		}
		for _, want := range [][4]int64{{1, 0, 0, 0}, {1, 1, 0, 0}, {1, 1, 1, 0}} {
			slot := s.ask("app", 0)
			advance(5 * time.Second)
			s.granted("the newcomer", slot, true)
			equal(s.t, "asked to sleep", asked(), want)
		}
		equal(s.t, "usage", s.Usage(), Usage{Awake: 4, Evictions: 3})
	})
}

func TestAWakeWaitsUntilAHostFallsIdle(t *testing.T) {
	withPool(t, Limits{Awake: 1}, func(s *scene) {
		g := s.awake(time.Minute, 0)
		equal(s.t, "full with an idle host", s.Full(), false)
		g.inUse.Store(true)
		slot := s.ask("app", 0)
		advance(time.Minute)
		s.granted("the newcomer", slot, false)
		equal(s.t, "full", s.Full(), true)
		g.inUse.Store(false)
		advance(2 * retryEvery)
		s.granted("the newcomer", slot, true)
	})
}

func TestHostsThatDeclineHideNoIdleOneHoweverManyTheyAre(t *testing.T) {
	const busy = 300
	withPool(t, Limits{Awake: busy + 1}, func(s *scene) {
		for range busy {
			s.awake(time.Hour, 0).busy.Store(true)
		}
		s.awake(time.Minute, 0)
		slot := s.ask("app", 0)
		advance(10 * time.Second)
		s.granted("the newcomer", slot, true)
		equal(s.t, "usage", s.Usage(), Usage{Awake: busy + 1, Evictions: 1})
	})
}

func TestAPoolOfBusyHostsIsFullUntilOneLetsGo(t *testing.T) {
	withPool(t, Limits{Awake: 1}, func(s *scene) {
		g := s.awake(time.Hour, 0)
		g.busy.Store(true)
		for range 30 {
			advance(measureEvery)
			equal(s.t, "full", s.Full(), true)
		}
		g.busy.Store(false)
		advance(measureEvery)
		equal(s.t, "full", s.Full(), false)
	})
}

func TestAHostThatHangsInItsStopKeepsItsSlotAndAnotherSleeps(t *testing.T) {
	withPool(t, Limits{Awake: 3}, func(s *scene) {
		s.awake(time.Hour, 0).hangs.Store(true)
		next, spared := s.awake(time.Minute, 0), s.awake(time.Second, 0)
		slot := s.ask("app", 0)
		advance(stopTimeout / 2)
		equal(s.t, "the next is asked early", next.asked.Load(), 0)
		s.granted("the newcomer", slot, false)
		advance(stopTimeout)
		s.granted("the newcomer", slot, true)
		equal(s.t, "a third is asked", spared.asked.Load(), 0)
		equal(s.t, "slots taken", s.Usage().Awake, 3)
	})
}

func TestAHostThatGrowsPastTheMemoryLimitDisplacesTheLeastRecentlyUsed(t *testing.T) {
	withPool(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		grows, oldest, _ := s.awake(time.Second, 30), s.awake(time.Hour, 30), s.awake(time.Minute, 30)
		advance(time.Minute)
		equal(s.t, "usage", s.Usage(), Usage{Awake: 3, Memory: 90})
		grows.size.Store(60)
		advance(remeasureEvery + measureEvery)
		equal(s.t, "usage", s.Usage(), Usage{Awake: 2, Memory: 90, Evictions: 1})
		equal(s.t, "the oldest was asked", oldest.asked.Load(), 1)
	})
}

func TestAMeasurementReplacesTheGuessOfThoseThatWait(t *testing.T) {
	withPool(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		g := s.awake(0, 95)
		g.inUse.Store(true)
		g.size.Store(10)
		slot := s.ask("app", 95)
		advance(measureEvery)
		s.granted("the one that waited", slot, true)
		s.granted("a later one", s.ask("app", 95), true)
		equal(s.t, "usage", s.Usage(), Usage{Awake: 3, Memory: 30})
	})
}

func TestAnOldHostIsMeasuredSeldom(t *testing.T) {
	withPool(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		g := s.awake(0, 10)
		advance(remeasureEvery)
		g.measurements.Store(0)
		advance(6 * remeasureEvery)
		equal(s.t, "measurements", g.measurements.Load(), 6)
	})
}
