package lifecycle

import (
	"slices"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/fault"
)

// Reason is a word from a fixed list that says why a wake ended badly.
type Reason string

// The reasons.
const (
	Exited           Reason = "exited"
	StartFailed      Reason = "start-failed"
	StartTimeout     Reason = "start-timeout"
	InitFailed       Reason = "init-failed"
	MigrateFailed    Reason = "migrate-failed"
	Crashed          Reason = "crashed"
	OutOfMemory      Reason = "out-of-memory"
	DiskFull         Reason = "disk-full"
	TooManyErrors    Reason = "too-many-errors"
	Unhealthy        Reason = "unhealthy"
	DataDamaged      Reason = "data-damaged"
	StoreUnavailable Reason = "store-unavailable"
	NoQuorum         Reason = "no-quorum"
	NotSaved         Reason = "not-saved"
	NodeError        Reason = "node-error"
	TooManyAwake     Reason = "too-many-awake"
	TestFailed       Reason = "test-failed"
)

// Reasons returns every reason for which a wake can end.
func Reasons() []Reason {
	return append(slices.Clone(faultsOfBuilds), DataDamaged, StoreUnavailable, NoQuorum, NotSaved, NodeError, TooManyAwake, DiskFull)
}

var faultsOfBuilds = []Reason{Exited, StartFailed, StartTimeout, InitFailed, MigrateFailed, Crashed, OutOfMemory, TooManyErrors, Unhealthy}

// Blames reports whether the reason is the build's own fault, and not its node's or its data's.
func (r Reason) Blames() bool { return slices.Contains(faultsOfBuilds, r) }

// Failure is a wake that failed or an app that died. It is an error.
type Failure struct {
	Reason  Reason
	Message string
	Build   buildid.Start
	At      time.Time
}

func (f Failure) Error() string { return f.Message }

// LingerFor is how long a host that has hit a limit is shown with that problem.
const LingerFor = 10 * time.Minute

// Lingers reports whether the failure still needs an operator, even if the host is awake again.
func (f Failure) Lingers(now time.Time) bool {
	return (f.Reason == OutOfMemory || f.Reason == DiskFull) && now.Sub(f.At) < LingerFor
}

// AfterDiskFull reports whether the host has not been awake since it failed for its use of the disk.
func (h Host) AfterDiskFull() bool { return h.health.Down && h.health.Last.Reason == DiskFull }

// Health is a host's history of failure. It outlives the actor, so that an
// operator can tell asleep from failed without a wake.
type Health struct {
	Last Failure
	// Failures counts those since the app last ran steadily or stopped cleanly.
	Failures int
	// Down is set from a failure until the next wake that succeeds.
	Down bool
}

const (
	// steadyAfter is how long an app must run for earlier crashes to be forgotten.
	steadyAfter = 30 * time.Second
	// holdThrough is the longest backoff after a crash that requests wait through.
	holdThrough     = 2 * time.Second
	firstCrashDelay = 50 * time.Millisecond
	firstWakeDelay  = time.Second
	maxDelay        = time.Minute
)

// setback is what a failure means for the time after the current stop.
type setback struct {
	cause Failure
	delay time.Duration
	// refusal is the word for requests during the delay. With none, they wait.
	refusal string
	// retried is set once the wake has used its one immediate second try.
	retried bool
}

func backoff(first time.Duration, failures int) time.Duration {
	return min(first<<min(failures-1, 16), maxDelay)
}

func (s *step) blame(f Failure) {
	f.Build, f.At = s.build, s.now
	if s.health.Last.Build != f.Build {
		s.health.Failures = 0
	}
	s.cause, s.health.Last = f, f
}

func (s *step) wakeFailed(f Failure) {
	if f.Reason == TooManyAwake {
		f.Build = s.build
		s.setback = setback{cause: f, delay: firstWakeDelay, refusal: string(f.Reason)}
		return
	}
	s.blame(f)
	// An early exit is often a lost race, as for a port. A slow start or a
	// failed hook would only fail again, with the requests still waiting.
	if f.Reason == Exited && !s.retried {
		s.retried, s.revive, s.delay, s.refusal = true, true, 0, ""
		return
	}
	s.health.Failures++
	s.health.Down = true
	s.retried, s.delay, s.refusal = false, backoff(firstWakeDelay, s.health.Failures), "wake-failed"
}

func (s *step) crashed(f Failure) {
	s.blame(f)
	if s.now.Sub(s.since) >= steadyAfter {
		s.health.Failures = 0
	}
	s.health.Failures++
	s.health.Down = true
	s.revive, s.delay, s.refusal = true, backoff(firstCrashDelay, s.health.Failures), ""
	if s.delay > holdThrough {
		s.refusal = string(Crashed)
	}
}

// rest follows a proven stop: with a backoff if it was a failure of the build
// that the host would start again, and otherwise with sleep.
func (s *step) rest() {
	cause := s.cause
	if s.asking(func(p pending) bool { return p.Goal == Sleep }) {
		// A wake that failed after the ask may have called for another try.
		s.revive = false
	}
	if s.refusal != "" {
		err := fault.New(fault.WakeFailed, "%w", cause)
		s.resolve(func(p pending) (Answer, bool) {
			return Answer{Err: err}, p.wantsAwake() && p.turn <= s.turn && cause.Build == s.plan.Build
		})
	}
	if s.delay == 0 || cause.Build != s.plan.Build || s.plan.Denial != "" || s.asking(pending.wantsAwake) {
		s.sleep()
		return
	}
	s.enter(Resting)
	s.do(SetTimer{Turn: s.turn, After: s.delay})
}

func (s *step) endRest() {
	if s.phase == Resting {
		s.sleep()
	}
}

func (s *step) sleep() {
	s.setback = setback{retried: s.retried && s.revive}
	s.enter(Asleep)
}
