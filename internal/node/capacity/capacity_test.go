package capacity

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// guest is a host that sleeps when asked, unless it is told otherwise.
type guest struct {
	*Slot
	used                time.Time
	inUse, busy, hangs  atomic.Bool
	size, asked, scales atomic.Int64
}

func (g *guest) Quiet() time.Duration {
	if g.inUse.Load() {
		return 0
	}
	return time.Since(g.used)
}

func (g *guest) Yield() {
	g.asked.Add(1)
	go func() {
		if g.busy.Load() {
			g.Serve(g)
		} else if g.Stopping(true); !g.hangs.Load() {
			g.Leave()
		}
	}()
}

func (g *guest) Busy() bool { return g.busy.Load() }

func (g *guest) Memory() int64 {
	g.scales.Add(1)
	return g.size.Load()
}

// scene is a room on a fake clock.
type scene struct {
	*Pool
	t     *testing.T
	seats []*Slot
}

func inRoom(t *testing.T, limits Limits, test func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{Pool: New(limits), t: t}
		defer func() {
			for _, seat := range s.seats {
				seat.Leave()
			}
			pass(time.Minute)
		}()
		test(s)
	})
}

func pass(span time.Duration) {
	time.Sleep(span)
	synctest.Wait()
}

func (s *scene) ask(app string, guess int64) *Slot {
	seat := s.Ask(app, guess)
	s.seats = append(s.seats, seat)
	return seat
}

// awake seats a host that was last used some time ago.
func (s *scene) awake(ago time.Duration, size int64) *guest {
	s.t.Helper()
	g := &guest{Slot: s.ask("app", size), used: time.Now().Add(-ago)}
	g.size.Store(size)
	s.granted("a host that fits", g.Slot, true)
	g.Serve(g)
	return g
}

func (s *scene) granted(what string, seat *Slot, want bool) {
	s.t.Helper()
	got := false
	select {
	case <-seat.Granted():
		got = true
	default:
	}
	equal(s.t, what+" has a seat", got, want)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestWakesAreSeatedInTheOrderTheyAsked(t *testing.T) {
	inRoom(t, Limits{Awake: 1}, func(s *scene) {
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
	inRoom(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		first, large, small := s.ask("a", 10), s.ask("b", 500), s.ask("a", 10)
		s.granted("the small one", small, false)
		first.Leave()
		s.granted("the large one", large, true)
		s.granted("the small one", small, false)
	})
}

func TestOnlyTheLeastRecentlyUsedHostsSleep(t *testing.T) {
	inRoom(t, Limits{Awake: 4}, func(s *scene) {
		recent, oldest, inUse, old := s.awake(time.Second, 0), s.awake(time.Hour, 0), s.awake(2*time.Hour, 0), s.awake(time.Minute, 0)
		inUse.inUse.Store(true)
		asked := func() [4]int64 {
			return [4]int64{oldest.asked.Load(), old.asked.Load(), recent.asked.Load(), inUse.asked.Load()}
		}
		for _, want := range [][4]int64{{1, 0, 0, 0}, {1, 1, 0, 0}, {1, 1, 1, 0}} {
			seat := s.ask("app", 0)
			pass(5 * time.Second)
			s.granted("the newcomer", seat, true)
			equal(s.t, "asked to sleep", asked(), want)
		}
		equal(s.t, "usage", s.Usage(), Usage{Awake: 4, Evictions: 3})
	})
}

func TestAWakeWaitsUntilAHostFallsIdle(t *testing.T) {
	inRoom(t, Limits{Awake: 1}, func(s *scene) {
		g := s.awake(time.Minute, 0)
		equal(s.t, "full with an idle host", s.Full(), false)
		g.inUse.Store(true)
		seat := s.ask("app", 0)
		pass(time.Minute)
		s.granted("the newcomer", seat, false)
		equal(s.t, "full", s.Full(), true)
		g.inUse.Store(false)
		pass(2 * lookEvery)
		s.granted("the newcomer", seat, true)
	})
}

func TestHostsThatDeclineHideNoIdleOneHoweverManyTheyAre(t *testing.T) {
	const busy = 300
	inRoom(t, Limits{Awake: busy + 1}, func(s *scene) {
		for range busy {
			s.awake(time.Hour, 0).busy.Store(true)
		}
		s.awake(time.Minute, 0)
		seat := s.ask("app", 0)
		pass(10 * time.Second)
		s.granted("the newcomer", seat, true)
		equal(s.t, "usage", s.Usage(), Usage{Awake: busy + 1, Evictions: 1})
	})
}

func TestARoomOfBusyHostsIsFullUntilOneLetsGo(t *testing.T) {
	inRoom(t, Limits{Awake: 1}, func(s *scene) {
		g := s.awake(time.Hour, 0)
		g.busy.Store(true)
		for range 30 {
			pass(weighEvery)
			equal(s.t, "full", s.Full(), true)
		}
		g.busy.Store(false)
		pass(weighEvery)
		equal(s.t, "full", s.Full(), false)
	})
}

func TestAHostThatHangsInItsStopKeepsItsSeatAndAnotherSleeps(t *testing.T) {
	inRoom(t, Limits{Awake: 3}, func(s *scene) {
		s.awake(time.Hour, 0).hangs.Store(true)
		next, spared := s.awake(time.Minute, 0), s.awake(time.Second, 0)
		seat := s.ask("app", 0)
		pass(leavePatience / 2)
		equal(s.t, "the next is asked early", next.asked.Load(), 0)
		s.granted("the newcomer", seat, false)
		pass(leavePatience)
		s.granted("the newcomer", seat, true)
		equal(s.t, "a third is asked", spared.asked.Load(), 0)
		equal(s.t, "seats taken", s.Usage().Awake, 3)
	})
}

func TestAHostThatGrowsPastTheMemoryLimitDisplacesTheLeastRecentlyUsed(t *testing.T) {
	inRoom(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		grows, oldest, _ := s.awake(time.Second, 30), s.awake(time.Hour, 30), s.awake(time.Minute, 30)
		pass(time.Minute)
		equal(s.t, "usage", s.Usage(), Usage{Awake: 3, Memory: 90})
		grows.size.Store(60)
		pass(oldEvery + weighEvery)
		equal(s.t, "usage", s.Usage(), Usage{Awake: 2, Memory: 90, Evictions: 1})
		equal(s.t, "the oldest was asked", oldest.asked.Load(), 1)
	})
}

func TestAMeasurementReplacesTheGuessOfThoseThatWait(t *testing.T) {
	inRoom(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		g := s.awake(0, 95)
		g.inUse.Store(true)
		g.size.Store(10)
		seat := s.ask("app", 95)
		pass(weighEvery)
		s.granted("the one that waited", seat, true)
		s.granted("a later one", s.ask("app", 95), true)
		equal(s.t, "usage", s.Usage(), Usage{Awake: 3, Memory: 30})
	})
}

func TestAnOldHostIsMeasuredSeldom(t *testing.T) {
	inRoom(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		g := s.awake(0, 10)
		pass(oldEvery)
		g.scales.Store(0)
		pass(6 * oldEvery)
		equal(s.t, "measurements", g.scales.Load(), 6)
	})
}
