package state

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/beta"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
	"torpor/internal/core/upkeep"
)

// serving has two hosts that have run the build "old". The host second has data.
func serving(t *testing.T) *ledger { return deployed(t).woken(second).ran(second) }

func startBeta(id, build string, hosts ...HostRef) StartBeta {
	return StartBeta{ID: id, Build: deploy("", build, HostRef{}).Build, Hosts: hosts}
}

func (l *ledger) empty(ref HostRef) *ledger {
	l.t.Helper()
	return l.do(NoteEmpty{notes, l.app().Beta.ID, ref.Incarnation})
}

// tries takes a host through its swap in the beta.
func (l *ledger) tries(ref HostRef) *ledger {
	l.t.Helper()
	return l.empty(ref).do(Advance{}).begins(ref).admits(ref).passes(ref).ends(ref, queue.Done, "")
}

func (l *ledger) betaIs(want beta.Phase) *ledger {
	l.t.Helper()
	equal(l.t, "the beta's phase", l.app().Beta.Phase, want)
	return l
}

// promoted rolls a build out as far as its canary, the host first.
func (l *ledger) promoted(id, build string) *ledger {
	l.t.Helper()
	return l.do(deploy(id, build, HostRef{})).swaps(first)
}

func (l *ledger) step(ref HostRef) *ledger {
	l.t.Helper()
	return l.do(PlanRollout{App: notes, Rollout: l.app().Rollout.ID, Swaps: []HostRef{ref}})
}

func (l *ledger) policy(change func(*upkeep.Policy)) *ledger {
	l.t.Helper()
	m := Maintenance{Policy: l.Maintenance().Policy, Revision: l.Maintenance().Revision + 1}
	change(&m.Policy)
	return l.do(SetMaintenance{m})
}

func windowed(p *upkeep.Policy) { p.Windows = []upkeep.Window{{Days: 1, To: time.Hour}} }

func (l *ledger) windowUntil(end time.Duration) *ledger {
	l.t.Helper()
	return l.do(NoteWindow{l.Maintenance().Revision, ledgerTime.Add(end)})
}

func (l *ledger) full(full bool) *ledger {
	l.t.Helper()
	return l.do(Renew{Tick: l.Meta().Ticks + 1, Renewals: []Renewal{{By: l.by("n1"), Full: full}}})
}

func (l *ledger) lastOperation() uint64 { return l.Meta().Operations }

func job(kind string, hosts ...HostRef) Maintain {
	return Maintain{Hosts: hosts, Action: queue.Restart, Job: kind}
}

func restart(ref HostRef) Enqueue        { return Enqueue{Host: ref, Action: queue.Restart} }
func unhealthy(ref HostRef) OpenIncident { return OpenIncident{ref, upkeep.Health} }

// queues checks a host's live operations, oldest first. Each is its state if it has started, and
// else "ready", "void" or its blocker's code, with a "!" if that needs an operator.
func (l *ledger) queues(ref HostRef, want string) *ledger {
	l.t.Helper()
	var got []string
	for _, op := range l.OperationsOn(l.host(ref)) {
		switch d := l.Decider()(op); {
		case op.Started():
			got = append(got, string(op.State))
		case d.Cancel != "":
			got = append(got, "void")
		case d.Blocker == nil:
			got = append(got, "ready")
		case slices.Contains([]string{d.Blocker.Message, d.Blocker.Label}, "") || !strings.HasPrefix(d.Blocker.Link, "/v1/"):
			got = append(got, fmt.Sprintf("%+v", d.Blocker))
		default:
			got = append(got, d.Blocker.Code+map[bool]string{false: "!"}[d.Blocker.Clears])
		}
	}
	if strings.Join(got, " ") != want {
		l.t.Fatalf("the queue of %s is %q, want %q", ref.Name, got, want)
	}
	return l
}

// reverts takes a host back the way that its scheduler has found.
func (l *ledger) reverts(ref HostRef, way claim.Way) *ledger {
	l.t.Helper()
	return l.do(Revert{"back", []Return{{ref, l.host(ref).Return, way}}})
}
