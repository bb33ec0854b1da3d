package lifecycle

import (
	"slices"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// AskID tells a host's askers apart.
type AskID uint64

// Goal is what an asker waits for.
type Goal int

// Known reports whether g is one of the goals.
func (g Goal) Known() bool { return Wake <= g && g <= Hibernation }

// The goals. Their numbers cross between nodes.
const (
	// Wake waits until the host is awake.
	Wake Goal = iota + 1
	// Sleep waits until the current wake, if any, is over.
	Sleep
	// Restart waits until a wake that begins after the ask is awake.
	Restart
	// Swap waits until the host is awake on the ask's build.
	Swap
	// Prove waits for evidence under the ask's fence.
	Prove
	// Task stops the app, and waits for the Work that is asked for with it.
	Task
	// Finish waits until no task or stop is under way.
	Finish
	// Hibernation waits until the host is hibernated, or has no processes.
	Hibernation
)

// Asked is the event of someone starting to wait for a goal.
type Asked struct {
	ID    AskID
	Goal  Goal
	Build buildid.Start
	Fence claim.Fence
	// IfIdle refuses a task unless the host is asleep with nothing else to do.
	IfIdle bool
	// Ordered marks a task that a move or a duty calls for. It starts no
	// process, so no denial stops it.
	Ordered bool
}

// Answer is the effect that ends an ask. Evidence is set for the goal Prove.
type Answer struct {
	ID       AskID
	Evidence Evidence
	Err      error
}

type pending struct {
	Asked
	// turn is the first turn whose outcome answers the ask.
	turn Turn
	// A task that has begun is answered with its outcome, once its turn is over.
	begun   bool
	outcome error
}

func (p pending) wantsAwake() bool { return p.Goal == Wake || p.Goal == Restart || p.Goal == Swap }

func (p pending) wantsHibernated() bool { return p.Goal == Hibernation }

func (p pending) wantsEndOf(turn Turn, build buildid.Start) bool {
	restarts := p.Goal == Restart && turn < p.turn
	swaps := p.Goal == Swap && build != p.Build
	return p.Goal == Sleep || p.isTask() || restarts || swaps
}

// Waits reports whether an ask is still unanswered.
func (h Host) Waits(id AskID) bool { return h.asking(func(p pending) bool { return p.ID == id }) }

func (h Host) asking(match func(pending) bool) bool { return slices.ContainsFunc(h.asks, match) }

func (s *step) accept(ask Asked) {
	if err := s.refusalOf(ask); err != nil {
		s.do(Answer{ID: ask.ID, Err: err})
		return
	}
	p := pending{Asked: ask, turn: s.turn + 1}
	if s.phase == Waking && ask.Goal != Restart {
		p.turn = s.turn
	}
	mayReturn := s.plan.Denial == "" && (ask.Goal != Swap || ask.Build == s.plan.Build)
	switch {
	case ask.Goal == Sleep, ask.Goal == Task:
		s.revive = false
	case s.phase == Awake && p.wantsEndOf(s.turn, s.build) && mayReturn:
		// The host comes back even if the asker does not stay for it.
		s.revive = true
	}
	s.asks = append(slices.Clip(s.asks), p)
}

func (s *step) refusalOf(ask Asked) error {
	switch {
	case ask.Goal == Sleep && s.plan.KeepsAwake():
		return AlwaysOn(s.name)
	case ask.Goal == Restart && s.plan.Withheld:
		return heldDown(s.name)
	case ask.IfIdle && (s.phase != Asleep || len(s.asks) > 0):
		return fault.New(fault.Conflict, "%s is in use", s.name)
	}
	return nil
}

// AlwaysOn is the refusal to put an always-on host to sleep.
func AlwaysOn(host string) error {
	return fault.New(fault.Conflict, `%s is always on (idle = "never"), so it would wake again at once; see: torpor host stop %[1]s`, host)
}

// HeldDown is the reason of a host that has no build that it may start.
const HeldDown = "held-down"

func heldDown(host string) error {
	return fault.New(fault.Conflict, "%s is held to a build that has failed, and may start no other; see: torpor rollout status", host)
}

// resolve answers the asks that judge has an answer for.
func (s *step) resolve(judge func(pending) (Answer, bool)) {
	var waiting []pending
	for _, p := range s.asks {
		answer, done := judge(p)
		if !done {
			waiting = append(waiting, p)
			continue
		}
		answer.ID = p.ID
		s.do(answer)
	}
	s.asks = waiting
}

func (s *step) verdict(p pending) (Answer, bool) {
	switch {
	case p.Goal == Sleep:
		return Answer{}, s.proof != ""
	case p.Goal == Task:
		return s.taskVerdict(p)
	case p.Goal == Finish:
		return Answer{}, s.phase != Working && s.phase != Stopping && s.phase != Unproven
	case p.Goal == Hibernation:
		return Answer{}, s.depth == hibernated || s.proof != ""
	case p.Goal == Prove:
		return s.evidenceFor(p.Fence)
	case s.plan.Denial != "":
		return Answer{Err: s.plan.Denial.Err(s.name)}, true
	case p.Goal == Swap && p.Build != s.plan.Build:
		return Answer{Err: fault.New(fault.Stale, "%s is no longer meant to run build %s", s.name, p.Build)}, true
	case s.plan.Withheld && s.phase != Awake && s.phase != Waking && !s.plan.Paused:
		return Answer{Err: heldDown(s.name)}, true
	}
	current := !s.outdated() && !s.limitsChanged()
	return Answer{}, s.phase == Awake && !s.plan.Paused && current && !p.wantsEndOf(s.turn, s.build)
}

// Err tells an operator why the named host does not wake.
func (d Denial) Err(host string) error {
	switch d {
	case Fenced:
		return fault.New(fault.Fenced, "%s is fenced; see: torpor host show %[1]s", host)
	case Stopped:
		return fault.New(fault.Stopped, "%s is stopped; see: torpor host start %[1]s", host)
	case Exhausted:
		return fault.New(fault.Stopped, "%s is down, because it kept failing its probe after the watchdog's restarts; see: torpor logs %[1]s, then torpor host start %[1]s", host)
	case Deleting:
		return fault.New(fault.Conflict, "%s is being deleted", host)
	case NoBuild:
		return fault.New(fault.Conflict, "%s has no build, because no deploy of its app has succeeded", host)
	case Elsewhere:
		return fault.New(fault.Stale, "%s has gone to another node; try again", host)
	default:
		return fault.New(fault.Unavailable, "%s cannot wake: its node is shutting down", host)
	}
}
