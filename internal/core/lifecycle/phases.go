package lifecycle

import (
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/fault"
)

// proveEvery is the pause between attempts to prove a stop.
const proveEvery = time.Second

func (s *step) whileWaking(ev Event) {
	switch ev := ev.(type) {
	case Ready:
		s.health.Down, s.retried, s.busySince = false, false, time.Time{}
		s.enter(Awake)
		s.watchIdle()
	case Failed:
		s.wakeFailed(ev.Failure)
		s.stop()
	case Restarted:
		// The start's report may be the message that was lost.
		s.revive = true
		s.stop()
	}
}

func (s *step) whileAwake(ev Event) {
	switch ev := ev.(type) {
	case Failed:
		s.crashed(ev.Failure)
		s.stop()
	case Timer:
		s.idleDue(ev.Busy)
	case Crowded:
		s.crowded(ev)
	case SlowStart:
		s.slowStart = true
		s.watchIdle()
	case Asked:
		if ev.Goal == Hibernation {
			s.watchIdle()
		}
	case Overlapped:
		s.overlapped(ev.Failure)
	case StillActive:
		s.watchIdle(ev.Remaining)
	case WentQuiet:
		s.stop()
	case Dozed:
		s.freeze()
		s.watchIdleSince(s.plan.Freeze)
	case DozedDeeply:
		s.hibernate()
		s.watchIdleSince(ev.Quiet)
	case HibernationDone:
		s.finishHibernating(ev)
	case Replanned:
		s.watchIdle(busyPoll)
	case Restarted:
		s.adopt(ev.Alive)
	}
}

func (s *step) overlapped(failure Failure) {
	build := s.overlapping
	s.overlapping = buildid.Start{}
	if build.IsZero() {
		return
	}
	if failure.Reason == "" {
		s.build, s.since, s.revive, s.slowStart = build, s.now, false, false
		s.do(Switch{})
		return
	}
	failure.Build, failure.At = build, s.now
	s.health.Last, s.revive = failure, false
	s.resolve(func(p pending) (Answer, bool) {
		return Answer{Err: fault.New(fault.WakeFailed, "%w", failure)}, p.Goal == Swap && p.Build == build
	})
}

func (s *step) adopt(alive bool) {
	// The end of an overlap may be the message that was lost.
	if alive && s.overlapping.IsZero() {
		s.watchIdle(busyPoll)
		return
	}
	s.revive = true
	s.stop()
}

func (s *step) whileStopping(ev Event) {
	switch ev := ev.(type) {
	case Halted:
		s.halting = false
		s.halted(ev)
	case Timer:
		if s.phase == Unproven {
			s.halt()
		}
	case Asked, Restarted:
		s.halt()
	}
}

func (s *step) halted(ev Halted) {
	if ev.Proof == "" {
		s.doubt = ev.Doubt
		s.enter(Unproven)
		s.resolve(func(pending) (Answer, bool) { return Answer{Err: s.unproven()}, true })
		s.do(SetTimer{Turn: s.turn, After: proveEvery})
		return
	}
	s.proof, s.doubt = ev.Proof, ""
	s.rest()
}

func (s *step) whileResting(ev Event) {
	switch ev := ev.(type) {
	case Timer:
		// A host that nobody has wanted for its idle time may as well sleep.
		s.revive = s.revive && ev.Quiet < s.plan.Idle
		s.endRest()
	case Asked:
		if s.asking(pending.wantsAwake) {
			s.endRest()
		}
	case Restarted:
		s.do(SetTimer{Turn: s.turn, After: s.delay})
	}
}
