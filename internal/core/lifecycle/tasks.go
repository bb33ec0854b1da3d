package lifecycle

import (
	"slices"

	"torpor/internal/core/fault"
)

// A chore is work on a host's data while its app is stopped, such as an
// eviction or a restore. It takes a turn of its own: requests wait through it,
// and it ends with a stop that must be proven like any other.

// forbids says why the plan leaves no room for a chore. A stopped host has room.
func (s *step) forbids(chore pending) error {
	switch {
	case chore.Ordered:
	case s.plan.Denial != "" && !s.plan.Denial.AppOnly():
		return s.plan.Denial.Err(s.name)
	case s.plan.Unsettled:
		return fault.New(fault.Conflict, "%s is being created or moved; try again when that is over", s.name)
	}
	return nil
}

func (p pending) isChore() bool { return p.Goal == Task && !p.begun }

func (s *step) beginChore() {
	s.turn++
	s.asks = slices.Clone(s.asks)
	chore := &s.asks[slices.IndexFunc(s.asks, pending.isChore)]
	chore.begun, chore.turn = true, s.turn
	chore.outcome = fault.New(fault.Unavailable, "the work on %s was interrupted; try again", s.name)
	s.build, s.proof = s.plan.Build, ""
	s.enter(Working)
	s.do(Work{Turn: s.turn, Build: s.build, Task: chore.ID})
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
	if done || restarted || chore < 0 || s.forbids(s.asks[chore]) != nil {
		s.stop()
	}
}

func (s *step) choreVerdict(p pending) (Answer, bool) {
	if p.begun {
		return Answer{Err: p.outcome}, s.proof != ""
	}
	err := s.forbids(p)
	return Answer{Err: err}, err != nil
}
