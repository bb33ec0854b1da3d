package lifecycle

import (
	"slices"

	"torpor/internal/core/fault"
)

// A task is work on a host's data while its app is stopped, such as an
// eviction or a restore. It takes a turn of its own: requests wait through it,
// and it ends with a stop that must be proven like any other.

// forbids says why the plan leaves no room for a task. A stopped host has room.
func (s *step) forbids(task pending) error {
	switch {
	case task.Ordered:
	case s.plan.Denial != "" && !s.plan.Denial.AppOnly():
		return s.plan.Denial.Err(s.name)
	case s.plan.InTransit:
		return fault.New(fault.Conflict, "%s is being created or moved; try again when that is over", s.name)
	}
	return nil
}

func (p pending) isTask() bool { return p.Goal == Task && !p.begun }

func (s *step) beginTask() {
	s.turn++
	s.asks = slices.Clone(s.asks)
	task := &s.asks[slices.IndexFunc(s.asks, pending.isTask)]
	task.begun, task.turn = true, s.turn
	task.outcome = fault.New(fault.Unavailable, "the work on %s was interrupted; try again", s.name)
	s.build, s.proof = s.plan.Build, ""
	s.enter(Working)
	s.do(Work{Turn: s.turn, Build: s.build, Task: task.ID})
}

func (p pending) runsIn(turn Turn) bool { return p.begun && p.turn == turn }

func (s *step) whileWorking(ev Event) {
	task := slices.IndexFunc(s.asks, func(p pending) bool { return p.runsIn(s.turn) })
	worked, done := ev.(Worked)
	_, restarted := ev.(Restarted)
	if done && task >= 0 {
		s.asks = slices.Clone(s.asks)
		s.asks[task].outcome = worked.Err
	}
	if done || restarted || task < 0 || s.forbids(s.asks[task]) != nil {
		s.stop()
	}
}

func (s *step) taskVerdict(p pending) (Answer, bool) {
	if p.begun {
		return Answer{Err: p.outcome}, s.proof != ""
	}
	err := s.forbids(p)
	return Answer{Err: err}, err != nil
}
