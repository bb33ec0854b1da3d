package state

import (
	"cmp"
	"strings"
	"testing"

	"torpor/internal/core/claim"
)

// planOf spells what a node is asked to do with the host second.
func (l *ledger) planOf(by claim.Holder) string {
	l.t.Helper()
	c := l.host(second)
	plan := l.Plan(c, by)
	if plan.Holder != by || plan.Cut.Raised() && plan.Cut != c.TransitionFence() || plan.Fence.Raised() && plan.Fence != cmp.Or(c.TransitionFence(), c.Fence) {
		l.t.Errorf("%+v is the plan for %+v", plan, c)
	}
	words := string(plan.Denial)
	for _, flag := range []struct {
		set  bool
		word string
	}{{plan.Fence.Raised(), "fence"}, {plan.Trial, "trial"}, {plan.Withheld, "withheld"}, {plan.Paused, "paused"}, {plan.InTransit, "in-transit"}, {plan.Cut.Raised(), "cut"}} {
		if flag.set {
			words += " " + flag.word
		}
	}
	return cmp.Or(strings.TrimSpace(words), "run")
}

func TestThePlanOfEachTransitionOnItsSourceAndItsTarget(t *testing.T) {
	const cut, elsewhere = "paused in-transit cut", "elsewhere"
	do := func(cmds ...Command) func(*ledger) { return func(l *ledger) { l.do(cmds...) } }
	move := func(phase claim.Phase) func(*ledger) { return func(l *ledger) { l.moveTo("n3", phase) } }
	for name, c := range map[string]struct {
		reach          func(*ledger)
		source, target string
	}{
		"serving":            {do(), "run", elsewhere},
		"stopped":            {do(SetStopped{second, true}), "stopped", elsewhere},
		"fenced and stopped": {do(SetStopped{second, true}, RaiseFence{Host: second, Fence: claim.Fence{Generation: 1}}), "fenced fence", elsewhere},
		"creating":           {func(l *ledger) { l.remove(second).do(CreateHost{Host: second, App: notes, Node: "n1"}) }, "paused in-transit", elsewhere},
		"swapping":           {func(l *ledger) { l.trying() }, "trial", elsewhere},
		"restoring":          {do(BeginRestore{second, "x", base}), "paused", elsewhere},
		"deleting":           {do(BeginDelete{Host: second, ID: "d"}), "deleting fence", elsewhere},
		"parking":            {func(l *ledger) { l.parked(second, false) }, "deleting fence", elsewhere},
		"relocating":         {do(SetDraining{"n1", true}, Want{second, "w"}), cut, elsewhere},
		"staging":            {move(claim.Staging), "run", elsewhere},
		"cutting":            {move(claim.Cutting), cut, elsewhere},
		"installing":         {move(claim.Installing), cut, "in-transit"},
		"probing":            {move(claim.Probing), cut, "in-transit"},
		"landing asleep":     {func(l *ledger) { l.moveAsleep("n3") }, cut, "paused in-transit"},
		"committed":          {move(committed), elsewhere, "run"},
		"rolled back":        {func(l *ledger) { l.moveTo("n3", claim.Probing).do(AbandonMove{second, "m", ""}) }, "run", elsewhere},
		"both nodes fenced":  {func(l *ledger) { l.moveTo("n3", claim.Probing).fence("n1").fence("n3") }, elsewhere, elsewhere},
	} {
		l := spread(t)
		c.reach(l)
		earlier := claim.Holder{Node: "n1", Enrollment: 99}
		equal(t, name, []string{l.planOf(l.by("n1")), l.planOf(l.by("n3")), l.planOf(l.by("n2")), l.planOf(earlier)}, []string{c.source, c.target, elsewhere, elsewhere})
	}
}

func TestAHostWithNoBuildHoldsRequestsWhileItIsCreatedAndRefusesThemAfter(t *testing.T) {
	l := enrolled(t).do(deploy("r1", "new", second))
	equal(t, "creating", l.planOf(l.by("n1")), "trial paused in-transit")
	equal(t, "failed", l.do(CompleteCreate{second}).begins(second).fails(second, claim.Finding{}).planOf(l.by("n1")), "withheld")
}
