package lifecycle

import (
	"slices"
	"time"

	"torpor/internal/core/config"
)

const (
	// busyPoll is how often an idle app that keeps itself awake is looked at.
	busyPoll = time.Second
	// askedQuiet is how long a host that is asked to hibernate must be left alone first.
	askedQuiet = 20 * time.Millisecond
)

// A host that is left alone is frozen, then hibernated, and then stopped, as far as its plan has those steps.
// A frozen host is awake in every other respect: only its admission is closed, so that a request thaws it.
// A hibernated one is also saved, has given its memory to the machine's swap, and for rollouts is asleep.

// The states of an awake host whose processes are paused.
const (
	Frozen     = "frozen"
	Hibernated = "hibernated"
)

// depth is how far an awake host has gone towards a stop.
type depth int

const (
	running depth = iota
	frozen
	// hibernating lasts until the data is saved and the memory given up.
	hibernating
	hibernated
	stopped
)

// restTimes returns after how long the host hibernates and stops. Zero is never.
func (h Host) restTimes() (hibernate, stop time.Duration) {
	if h.slowStart && h.plan.Hibernate == 0 && h.plan.Idle == config.DefaultIdle {
		return config.DefaultIdle, config.HibernatedIdle
	}
	return max(h.plan.Hibernate, 0), h.plan.Idle
}

// nextRest returns for how long the host must be left alone before it rests, or rests deeper. Zero is for ever.
func (h Host) nextRest() (after time.Duration, to depth) {
	if h.depth < hibernating && h.asking(pending.wantsHibernated) {
		return askedQuiet, hibernating
	}
	hibernate, stop := h.restTimes()
	after, to = stop, stopped
	sooner := func(span time.Duration) bool { return span > 0 && (after == 0 || span < after) }
	if h.depth < hibernating && sooner(hibernate) {
		after, to = hibernate, hibernating
	}
	if h.depth < frozen && sooner(h.plan.Freeze) {
		after, to = h.plan.Freeze, frozen
	}
	return after, to
}

// watchIdle looks again when the next rest is due, or sooner if a span is given.
func (s *step) watchIdle(atMost ...time.Duration) {
	if after, _ := s.nextRest(); after > 0 {
		s.do(SetTimer{Turn: s.turn, After: slices.Min(append(atMost, after))})
	}
}

// watchIdleSince is watchIdle for a host that has been left alone for some time already.
func (s *step) watchIdleSince(quiet time.Duration) {
	after, _ := s.nextRest()
	s.watchIdle(max(after-quiet, time.Millisecond))
}

// MaySleep reports whether the host is awake, could wake again, and is not in the middle of a swap.
func (h Host) MaySleep() bool {
	return h.phase == Awake && h.plan.Idle > 0 && !h.plan.Withheld && h.overlapping.IsZero()
}

// Hibernation reports whether the host has begun to hibernate, and whether that is complete.
func (h Host) Hibernation() (begun, complete bool) {
	return h.depth >= hibernating, h.depth == hibernated
}

func (s *step) idleDue(busy bool) {
	after, to := s.nextRest()
	if after == 0 {
		return
	}
	if to == stopped && !s.MaySleep() || !s.overlapping.IsZero() {
		s.watchIdle()
		return
	}
	if !s.staysBusy(busy) {
		s.holdIfIdle(after, to)
	}
}

// staysBusy reports whether the app may go on keeping itself awake, and if so lets it run.
func (s *step) staysBusy(busy bool) bool {
	if !busy {
		s.busySince = time.Time{}
		return false
	}
	if s.busySince.IsZero() {
		s.busySince = s.now
	}
	left := s.plan.MaxBusy - s.now.Sub(s.busySince)
	if left > 0 {
		// The app may have become busy just as it was frozen.
		s.thaw()
		s.watchIdle(busyPoll, left)
	}
	return left > 0
}

func (s *step) holdIfIdle(quiet time.Duration, to depth) {
	var then Event = WentQuiet{Of(s.turn)}
	switch to {
	case frozen:
		then = Dozed{Of(s.turn)}
	case hibernating:
		then = DozedDeeply{Of: Of(s.turn), Quiet: quiet}
	case running, hibernated, stopped:
	}
	s.do(HoldIfIdle{Turn: s.turn, For: quiet, Then: then})
}

// crowded hibernates a host that would do so anyway, if that frees what the node lacks, and otherwise stops it.
func (s *step) crowded(ev Crowded) {
	hibernate, _ := s.restTimes()
	switch {
	case !s.MaySleep() || ev.Busy:
	case ev.SwapHelps && hibernate > 0 && s.depth < hibernating:
		s.holdIfIdle(0, hibernating)
	default:
		s.holdIfIdle(0, stopped)
	}
}

func (s *step) freeze() {
	if s.depth == running {
		s.depth = frozen
		s.syncAdmission()
		s.do(Freeze{})
	}
}

func (s *step) hibernate() {
	if s.depth < hibernating {
		s.freeze()
		s.depth = hibernating
		s.hibernations++
		s.do(Hibernate{Turn: s.turn, Number: s.hibernations})
	}
}

func (s *step) finishHibernating(ev HibernationDone) {
	if s.depth == hibernating && ev.Number == s.hibernations && !s.staysBusy(ev.Busy) {
		s.depth = hibernated
	}
}

// sleepsForRollouts is false for a host that is always on: a stop would start it again at once, ahead of its turn.
func (h Host) sleepsForRollouts() bool { return h.depth == hibernated && h.plan.Idle > 0 }

// outdated reports whether a hibernated host has another build to start. Its next request must not reach the old one.
func (h Host) outdated() bool {
	return h.sleepsForRollouts() && h.build != h.plan.Build && !h.plan.Withheld
}

// shouldThaw leaves an outdated host to be stopped instead.
func (s *step) shouldThaw() bool {
	wanted := s.requestsWaiting || s.asking(pending.wantsAwake)
	return wanted && !s.outdated() || s.depth == frozen && s.plan.Freeze == 0
}

// thaw comes before admission opens, so that the app is running by the time a request reaches it.
func (s *step) thaw() {
	if s.depth > running {
		s.depth = running
		s.do(Thaw{})
		s.syncAdmission()
		s.watchIdle()
	}
}
