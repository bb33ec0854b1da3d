package state

import (
	"fmt"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
)

// The steps here are those that a scheduler and a holder take.

func (l *ledger) app() App {
	app, _ := l.App(notes)
	return app
}

// plans gives a host its place in the rollout, as the canary if there is none.
func (l *ledger) plans(ref HostRef) *ledger {
	l.t.Helper()
	return l.do(PlanRollout{App: notes, Rollout: l.app().Rollout.ID, Canary: ref, Swaps: []HostRef{ref}}, Advance{})
}

func (l *ledger) beginning(ref HostRef) BeginTrial {
	c := l.host(ref)
	return BeginTrial{Host: ref, By: c.Holder, ID: fmt.Sprint("t", l.Meta().Index), Start: l.Start(c, true).ID(), Point: c.Source}
}

func (l *ledger) begins(ref HostRef) *ledger {
	l.t.Helper()
	return l.do(l.beginning(ref))
}

func (l *ledger) admits(ref HostRef) *ledger {
	l.t.Helper()
	c := l.host(ref)
	return l.do(AdmitTrial{ref, c.Holder, c.Trial.ID, base})
}

func (l *ledger) passes(ref HostRef) *ledger {
	l.t.Helper()
	c := l.host(ref)
	return l.do(PassTrial{ref, c.Holder, c.Trial.ID})
}

func (l *ledger) fails(ref HostRef, found claim.Finding) *ledger {
	l.t.Helper()
	c := l.host(ref)
	return l.do(FailTrial{Host: ref, By: c.Holder, ID: c.Trial.ID, Finding: found, Reason: "exited", Message: "status 1"})
}

// ends ends the operation that has its turn on a host.
func (l *ledger) ends(ref HostRef, end queue.State, code string) *ledger {
	l.t.Helper()
	for _, op := range l.OperationsOn(l.host(ref)) {
		if op.Started() {
			return l.do(EndOperation{ID: op.ID, State: end, Code: code})
		}
	}
	l.t.Fatalf("%s has no operation under way", ref.Name)
	return l
}

// swaps takes a host through its step of the rollout.
func (l *ledger) swaps(ref HostRef) *ledger {
	l.t.Helper()
	return l.plans(ref).begins(ref).admits(ref).passes(ref).ends(ref, queue.Done, "")
}

func (l *ledger) finish() *ledger {
	l.t.Helper()
	r := l.app().Rollout
	return l.do(FinishRollout{notes, r.ID, r.Phase})
}

// ran gives a host that has never run the build "old" as its good one.
func (l *ledger) ran(ref HostRef) *ledger {
	l.t.Helper()
	return l.do(MarkGood{Host: ref, By: l.host(ref).Holder, Build: buildid.Parse("old")})
}

// trying has the host second, which has data, begin to try the build "new" as its canary.
func (l *ledger) trying() *ledger {
	l.t.Helper()
	return l.ran(second).do(deploy("r2", "new", second)).plans(second).begins(second)
}
