package lifecycle

import (
	"slices"
	"time"
)

// busyPoll is how often an idle app that keeps itself awake is looked at.
const busyPoll = time.Second

// A host that is left alone is first frozen, if its plan says so, and then stopped. A frozen
// host is awake in every other respect: only its admission is closed, so that a request thaws it.

// Frozen is the state of an awake host whose processes are paused.
const Frozen = "frozen"

// nextRest returns for how long the host must be left alone before it rests, or rests deeper. Zero is for ever.
func (h Host) nextRest() (after time.Duration, freeze bool) {
	if p := h.plan; p.Freeze > 0 && !h.frozen && (p.Idle == 0 || p.Freeze < p.Idle) {
		return p.Freeze, true
	}
	return h.plan.Idle, false
}

// watchIdle looks again when the next rest is due, or sooner if a span is given.
func (s *step) watchIdle(atMost ...time.Duration) {
	if after, _ := s.nextRest(); after > 0 {
		s.do(SetTimer{Turn: s.turn, After: slices.Min(append(atMost, after))})
	}
}

// MaySleep reports whether the host is awake, could wake again, and is not in the middle of a swap.
func (h Host) MaySleep() bool {
	return h.phase == Awake && h.plan.Idle > 0 && !h.plan.Withheld && h.overlapping.IsZero()
}

func (s *step) idleDue(busy bool) {
	after, freeze := s.nextRest()
	if after == 0 {
		return
	}
	if !freeze && !s.MaySleep() || !s.overlapping.IsZero() {
		s.watchIdle()
		return
	}
	if !busy {
		s.busySince = time.Time{}
	} else if s.busySince.IsZero() {
		s.busySince = s.now
	}
	if left := s.plan.MaxBusy - s.now.Sub(s.busySince); busy && left > 0 {
		// The app may have become busy just as it was frozen.
		s.thaw()
		s.watchIdle(busyPoll, left)
		return
	}
	s.do(HoldIfIdle{Turn: s.turn, For: after, Freeze: freeze})
}

func (s *step) freeze() {
	s.frozen = true
	s.syncAdmission()
	s.do(Freeze{})
	s.watchIdle(s.plan.Idle - s.plan.Freeze)
}

// thaw comes before admission opens, so that the app is running by the time a request reaches it.
func (s *step) thaw() {
	if s.frozen {
		s.frozen = false
		s.do(Thaw{})
		s.syncAdmission()
		s.watchIdle()
	}
}
