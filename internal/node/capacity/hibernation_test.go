package capacity

import (
	"testing"
	"time"
)

func (g *fakeHost) hibernate(left int64) {
	g.Hibernation(true, false)
	g.size.Store(left)
	g.Hibernation(true, true)
	advance(0)
}

func TestAHibernatedHostCountsForWhatItKeepsInMemory(t *testing.T) {
	const mb = 1 << 20
	withPool(t, Limits{Awake: 9, Memory: 250 * mb}, func(s *scene) {
		swapped, running, kept := s.awake(time.Hour, 100*mb), s.awake(time.Minute, 50*mb), s.awake(time.Second, 100*mb)
		swapped.hibernate(mb)
		kept.hibernate(100 * mb)
		equal(t, "the memory of the hibernated", s.HibernatedMemory(), 101*mb)
		s.granted("a host that fits in what went to swap", s.ask("app", 90*mb), true)

		next := s.ask("app", 50*mb)
		advance(time.Second)
		s.granted("the next", next, true)
		equal(t, "who was asked to stop", [3]int64{swapped.asked.Load(), running.asked.Load(), kept.asked.Load()}, [3]int64{0, 0, 1})
	})
}

// slowToMeasure is a host whose exact size takes a second to read.
type slowToMeasure struct{ *fakeHost }

func (g slowToMeasure) ProportionalMemory() int64 {
	time.Sleep(time.Second)
	return g.fakeHost.ProportionalMemory()
}

func TestAHostThatHasJustHibernatedIsTheFirstToGiveUpItsSlot(t *testing.T) {
	withPool(t, Limits{Awake: 2, Memory: 100}, func(s *scene) {
		running, hibernated := s.awake(time.Hour, 1), s.awake(time.Second, 1)
		hibernated.Serve(slowToMeasure{hibernated})
		hibernated.hibernate(1)
		next := s.ask("app", 1)
		advance(0)
		s.granted("the next", next, true)
		equal(t, "who was asked to stop", [2]int64{running.asked.Load(), hibernated.asked.Load()}, [2]int64{0, 1})
	})
}
