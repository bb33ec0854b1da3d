package capacity

import (
	"testing"
	"time"
)

// leaking returns a host in use that has been measured once, and two idle neighbours.
func leaking(s *scene) (leaker *fakeHost, neighbours [2]*fakeHost) {
	neighbours = [2]*fakeHost{s.awake(time.Hour, 10), s.awake(time.Minute, 10)}
	leaker = s.awake(0, 10)
	leaker.inUse.Store(true)
	advance(time.Minute)
	return leaker, neighbours
}

func TestALeakerIsEndedWithinASecondAndNoNeighbourSleeps(t *testing.T) {
	withPool(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		leaker, neighbours := leaking(s)
		leaker.size.Store(90)
		advance(measureEvery)
		equal(s.t, "aborts", leaker.aborted.Load(), 1)
		advance(time.Minute)
		equal(s.t, "aborts, later", leaker.aborted.Load(), 1)
		equal(s.t, "neighbours asked to sleep", neighbours[0].asked.Load()+neighbours[1].asked.Load(), 0)
	})
}

func TestALeakersSizeIsNotTheGuessForItsApp(t *testing.T) {
	withPool(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		leaker, _ := leaking(s)
		leaker.size.Store(60)
		advance(measureEvery)
		s.granted("another host of the app", s.ask("app", 0), true)
	})
}

func TestPagesThatForksShareDoNotMakeAHostTheCause(t *testing.T) {
	withPool(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		forker, _ := leaking(s)
		forker.forked.Store(270)
		forker.size.Store(300)
		advance(time.Minute)
		equal(s.t, "usage", s.Usage(), Usage{Awake: 3, Memory: 50})
	})
}

func TestAnIdleHostThatAloneExceedsTheLimitSleepsBeforeOlderOnes(t *testing.T) {
	withPool(t, Limits{Awake: 9, Memory: 100}, func(s *scene) {
		large, _ := leaking(s)
		large.inUse.Store(false)
		large.size.Store(200)
		advance(time.Minute)
		equal(s.t, "aborts", large.aborted.Load(), 0)
		equal(s.t, "usage", s.Usage(), Usage{Awake: 2, Memory: 20, Evictions: 1})
	})
}
