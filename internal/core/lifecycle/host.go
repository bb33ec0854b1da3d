// Package lifecycle decides when one host wakes, stops and gives evidence.
//
// A Host takes an event and returns its next value with the effects to carry
// out. Slow effects report back as events tagged with the turn that asked.
package lifecycle

import (
	"slices"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
)

// Phase is where a host is in its life on one node.
type Phase string

// The phases. Working is a task. Resting is the backoff after a failure. Unproven follows a stop
// that could not be shown to have ended every process.
const (
	Asleep   Phase = "asleep"
	Waking   Phase = "waking"
	Awake    Phase = "awake"
	Stopping Phase = "stopping"
	Working  Phase = "working"
	Resting  Phase = "resting"
	Unproven Phase = "unproven"
)

// Turn numbers a host's wakes.
type Turn uint64

// Denial is a reason that a host may not run. It doubles as the word that clients see.
type Denial string

// The denials.
const (
	Fenced       Denial = "fenced"
	Stopped      Denial = "stopped"
	Deleting     Denial = "deleting"
	NoBuild      Denial = "no-build"
	ShuttingDown Denial = "shutting-down"
	// Exhausted says that the watchdog has restarted the host as often as it may.
	Exhausted Denial = "restart-budget"
	// Elsewhere says that another node has the host. No client sees it: the request follows the host.
	Elsewhere Denial = "elsewhere"
)

// Known reports whether d is one of the denials.
func (d Denial) Known() bool {
	return slices.Contains([]Denial{Fenced, Stopped, Deleting, NoBuild, ShuttingDown, Exhausted, Elsewhere}, d)
}

// AppOnly reports whether d keeps only the app from running, and leaves room for work on its data.
func (d Denial) AppOnly() bool { return d == Stopped || d == Exhausted }

// Plan is what the replicated state, as this node has applied it, asks of a host.
type Plan struct {
	Holder claim.Holder
	// Build is what the next wake starts.
	Build buildid.Start
	// Keeps is the one other build that may go on running. Any third has been withdrawn.
	Keeps buildid.ID
	// Withheld is set if Build may not be started. A process that runs is left alone.
	Withheld bool
	// Overlap is set if Build may start beside the one that runs.
	Overlap bool
	// Idle is how long the host stays awake with nothing to do; zero is for ever.
	Idle time.Duration
	// Freeze is how long it runs with nothing to do before it is paused; zero is for ever.
	Freeze time.Duration
	// Hibernate is as config.Config has it.
	Hibernate time.Duration
	// OwnLimits are the limits that the host has in place of its build's. A process keeps those that it began with, so a change restarts it.
	OwnLimits config.Limits
	// MaxBusy is how long the app may keep itself awake.
	MaxBusy time.Duration
	// Trial is set while Build will be withdrawn if it fails.
	Trial bool
	// Paused is set while a transition changes the data. The app stops, and requests wait.
	Paused bool
	// Undo comes with Paused if a start that is under way is what the transition undoes.
	Undo   bool
	Denial Denial
	// Fence is the fence behind the denial, if there is one.
	Fence claim.Fence
	// Cut is the fence under which the host is leaving this node. It comes with Paused.
	Cut claim.Fence
	// InTransit is set while the host is not yet, or soon no longer, this node's.
	// Only tasks that the cluster ordered may touch its data.
	InTransit bool
}

// runsForEver reports whether an idle host is neither hibernated nor stopped.
func (p Plan) runsForEver() bool { return p.Idle == 0 && p.Hibernate <= 0 }

// KeepsAwake reports whether the host is always on and may run, and so wakes whenever it sleeps.
func (p Plan) KeepsAwake() bool { return p.Idle == 0 && p.Denial == "" }

// Record is what the node's disk says about a host.
type Record struct {
	// Proof is how the last wake was shown to be over. It is NeverLaunched if
	// there is no record, and empty if the end of a wake was never recorded.
	Proof  Proof
	Health Health
}

// Host is the state of one incarnation on its holder.
type Host struct {
	name        string
	incarnation string
	plan        Plan
	phase       Phase
	since       time.Time
	turn        Turn
	build       buildid.Start // of the current turn
	ownLimits   config.Limits // of the current turn

	proof   Proof  // of the last stop; empty from a launch until the next proof
	doubt   string // why the last attempt at a proof failed
	halting bool
	depth   depth
	// slowStart is set if the current turn's app hibernates unless its plan says otherwise.
	slowStart bool
	// hibernations counts them, so that the end of one is not taken for that of the next.
	hibernations int
	// overlapping is the build that is starting beside the current turn's.
	overlapping buildid.Start

	admission       Admission
	requestsWaiting bool
	revive          bool // it should come back by itself after the current stop
	asks            []pending
	busySince       time.Time

	health Health
	setback
}

// Resume returns a host as its record left it. A wake whose end was never
// recorded must be proven over before anything else happens.
func Resume(name, incarnation string, record Record, plan Plan, now time.Time) (Host, []Effect) {
	s := step{now: now, Host: Host{
		name: name, incarnation: incarnation, plan: plan,
		phase: Asleep, since: now, proof: record.Proof, health: record.Health,
	}}
	if record.Proof == "" {
		s.stop()
	}
	return s.finish()
}

// Step returns the host after an event.
func (h Host) Step(ev Event, now time.Time) (Host, []Effect) {
	s := step{Host: h, now: now}
	if late, ok := ev.(timed); ok && late.turn() != h.turn {
		return h, nil
	}
	s.note(ev)
	switch s.phase {
	case Waking:
		s.whileWaking(ev)
	case Awake:
		s.whileAwake(ev)
	case Working:
		s.whileWorking(ev)
	case Stopping, Unproven:
		s.whileStopping(ev)
	case Resting:
		s.whileResting(ev)
	case Asleep:
	}
	return s.finish()
}

// Plan returns the plan that the host is following.
func (h Host) Plan() Plan { return h.plan }

// Phase returns where the host is in its life.
func (h Host) Phase() Phase { return h.phase }

// Admission returns how requests are treated now.
func (h Host) Admission() Admission { return h.admission }

// Doubt returns why the last stop is not proven.
func (h Host) Doubt() string { return h.doubt }

// CanRetire reports whether the host is asleep with nothing owed, so that its actor may retire.
func (h Host) CanRetire() bool { return h.phase == Asleep && len(h.asks) == 0 && !h.requestsWaiting }

// step is a host in the middle of an event, with the effects gathered so far.
type step struct {
	Host
	now     time.Time
	effects []Effect
}

func (s *step) do(effect Effect) { s.effects = append(s.effects, effect) }

func (s *step) enter(phase Phase) {
	s.phase, s.since = phase, s.now
	s.syncAdmission()
}

// note takes in what an event means in every phase.
func (s *step) note(ev Event) {
	switch ev := ev.(type) {
	case Replanned:
		s.replan(ev.Plan)
	case RequestsWaiting:
		s.requestsWaiting = s.admission.Mode == Hold
	case Asked:
		s.accept(ev)
	case Withdrawn:
		s.resolve(func(p pending) (Answer, bool) { return Answer{Err: ev.Why}, p.ID == ev.ID })
	case Restarted:
		// The effects of the step that panicked may be half done.
		s.halting = false
		if s.phase == Awake && (s.plan.Freeze > 0 || s.hibernations > 0) || s.depth > running {
			s.depth = running
			s.do(Thaw{})
			s.admission = s.wantedAdmission()
		}
		s.do(s.admission)
	}
}

func (s *step) replan(plan Plan) {
	if plan.Build != s.plan.Build || plan.Denial != s.plan.Denial || plan.OwnLimits != s.plan.OwnLimits {
		s.endRest()
	}
	ranForEver := s.plan.runsForEver()
	s.plan = plan
	if plan.runsForEver() && !ranForEver && plan.Denial == "" && !s.limitsChanged() {
		s.thaw()
	}
	s.syncAdmission()
}

// finish does whatever the plan, the waiting requests and the askers now call for.
func (s *step) finish() (Host, []Effect) {
	if s.shouldThaw() {
		s.thaw()
	}
	s.syncAdmission()
	s.resolve(s.verdict)
	switch {
	case (s.phase == Asleep || s.phase == Resting) && s.asking(pending.isTask):
		s.endRest()
		s.beginTask()
	case s.phase == Asleep && s.shouldWake():
		s.wake()
	case s.phase == Waking && s.shouldCancelWake():
		s.stop()
	case s.phase == Awake && s.shouldStop():
		s.revive = s.revive || s.plan.Denial == "" && (s.withdrawn() || s.plan.Undo)
		s.stop()
	case s.phase == Awake && s.overlapping.IsZero() && s.limitsChanged():
		// A hibernated host gets its limits with its next request.
		s.revive = s.revive || s.depth < hibernating
		s.stop()
	case s.phase == Awake && s.overlapping.IsZero() && s.asking(s.overlaps):
		s.overlapping = s.plan.Build
		s.do(Overlap{Turn: s.turn, Build: s.overlapping})
	}
	return s.Host, s.effects
}

func (s *step) shouldWake() bool {
	if s.plan.Denial != "" || s.plan.Paused || s.plan.Withheld {
		return false
	}
	return s.requestsWaiting || s.revive || s.plan.Idle == 0 || s.asking(pending.wantsAwake)
}

func (s *step) shouldCancelWake() bool {
	return s.plan.Denial != "" || s.plan.Cut.Raised() || s.plan.Undo || s.withdrawn()
}

func (s *step) shouldStop() bool {
	ends := func(p pending) bool { return p.wantsEndOf(s.turn, s.build) && !s.overlaps(p) }
	obsolete := s.withdrawn() && s.overlapping.IsZero() || s.outdated()
	return s.plan.Denial != "" || s.plan.Paused || obsolete || s.asking(ends)
}

// limitsChanged reports whether the current turn must end for the plan's limits. It is false while no other could begin.
func (h Host) limitsChanged() bool { return h.ownLimits != h.plan.OwnLimits && !h.plan.Withheld }

// withdrawn reports whether the current turn's build may no longer run.
func (s *step) withdrawn() bool {
	running, next := s.build.Build, s.plan.Build.Build
	return !s.plan.Keeps.IsZero() && running != next && running != s.plan.Keeps
}

// overlaps reports whether an ask is for a swap that needs no stop.
func (s *step) overlaps(p pending) bool {
	return p.Goal == Swap && p.Build != s.build && s.plan.Overlap
}

func (s *step) wake() {
	s.turn++
	s.build, s.proof, s.revive = s.plan.Build, "", false
	s.ownLimits = s.plan.OwnLimits
	s.enter(Waking)
	s.do(Launch{Turn: s.turn, Build: s.build})
}

// stop closes admission first, and only then asks for the processes to end.
func (s *step) stop() {
	if s.phase == Awake && s.cause.Reason == "" {
		s.health.Failures, s.health.Down = 0, false
	}
	s.overlapping, s.depth, s.slowStart = buildid.Start{}, running, false
	s.enter(Stopping)
	s.halt()
}

func (s *step) halt() {
	if !s.halting {
		s.halting = true
		halt := Halt{Turn: s.turn, Health: s.health}
		if s.delay > 0 {
			halt.Cause = s.cause
		}
		s.do(halt)
	}
}
