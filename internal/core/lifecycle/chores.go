package lifecycle

import (
	"slices"

	"torpor/internal/core/fault"
)

// A chore is work on a host's data while its app is stopped, such as an
// eviction or a restore. It takes a turn of its own: requests wait through it,
// and it ends with a stop that must be proven like any other.

// blocksChores reports whether the bar forbids chores. A stopped host allows them.
func (b Bar) blocksChores() bool { return b != "" && b != Stopped }

func (p pending) isChore() bool { return p.Goal == Chore && !p.begun }

func (s *step) beginChore() {
	s.turn++
	s.asks = slices.Clone(s.asks)
	chore := &s.asks[slices.IndexFunc(s.asks, pending.isChore)]
	chore.begun, chore.turn = true, s.turn
	chore.outcome = fault.New(fault.Unavailable, "the work on %s was interrupted; try again", s.name)
	s.build, s.proof = s.plan.Build, ""
	s.enter(Working)
	s.do(Work{Turn: s.turn, Build: s.build, Chore: chore.ID})
}

func (p pending) runsIn(turn Turn) bool { return p.begun && p.turn == turn }

func (s *step) whileWorking(ev Event) {
	chore := slices.IndexFunc(s.asks, func(p pending) bool { return p.runsIn(s.turn) })
	worked, done := ev.(Worked)
	_, restarted := ev.(Restarted)
	if done && chore >= 0 {
		s.asks = slices.Clone(s.asks)
		s.asks[chore].outcome = worked.Err
	}
	if done || restarted || chore < 0 || s.plan.Bar.blocksChores() {
		s.stop()
	}
}

func (s *step) choreVerdict(p pending) (Answer, bool) {
	if p.begun {
		return Answer{Err: p.outcome}, s.proof != ""
	}
	if s.plan.Bar.blocksChores() {
		return Answer{Err: s.plan.Bar.Err(s.name)}, true
	}
	return Answer{}, false
}
