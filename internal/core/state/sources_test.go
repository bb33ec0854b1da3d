package state

import (
	"testing"
	"time"

	"torpor/internal/core/beta"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/upkeep"
)

// A story leaves operations on the host second, which must then be as queues spells them.
type story struct {
	tell func(*ledger)
	want string
}

func tellAll(t *testing.T, opening func(*ledger), stories map[string]story) {
	for name, s := range stories {
		t.Run(name, func(t *testing.T) {
			l := serving(t)
			opening(l)
			s.tell(l)
			l.queues(second, s.want)
		})
	}
}

func nothing(*ledger) {}

func does(cmds ...Command) func(*ledger) { return func(l *ledger) { l.t.Helper(); l.do(cmds...) } }

func sets(change func(*upkeep.Policy)) func(*ledger) { return func(l *ledger) { l.policy(change) } }

var (
	stopSecond  = SetStopped{Host: second, Stopped: true}
	fenceSecond = RaiseFence{Host: second, Fence: claim.Fence{Generation: 1}}
)

func TestWhenABetaWantsOrHoldsItsSwap(t *testing.T) {
	planned := startBeta("b2", "newer", second)
	planned.Plan = beta.Plan{Soak: time.Hour}
	pause := PauseBeta{notes, "b", true}
	tellAll(t, func(l *ledger) { l.do(startBeta("b", "new", second)).empty(second) }, map[string]story{
		"running with no plan": {nothing, "ready"},
		"restarting":           {does(Advance{}), "running"},
		"awaiting health":      {func(l *ledger) { l.do(Advance{}).ends(second, queue.AwaitingHealth, "") }, "awaiting-health"},
		"awaiting empty, in a beta that has replaced it": {does(planned), "void awaiting-empty"},
		"an active plan":                     {func(l *ledger) { l.do(planned, Advance{}).empty(second) }, "ready"},
		"serving, and ready to promote":      {func(l *ledger) { l.tries(second).betaIs(beta.Ready) }, ""},
		"paused":                             {does(pause), "held!"},
		"resumed":                            {does(pause, PauseBeta{notes, "b", false}), "ready"},
		"failed":                             {does(JudgeBeta{App: notes, Beta: "b", Reason: "exited"}), "void"},
		"cancelled while paused":             {does(pause, CancelBeta{notes, "b", claim.IfUnchanged}), "void"},
		"promoted by a deploy of its folder": {does(deploy("r2", "new", HostRef{})), "void"},
		"the host is stopped":                {does(stopSecond), "void"},
		"the host is fenced":                 {does(fenceSecond), "void"},
	})
}

func TestWhenACampaignWantsOrHoldsItsStep(t *testing.T) {
	hold, manual, release, pause := HoldHost{second, claim.Once}, HoldHost{second, claim.EveryRollout}, ReleaseHost{Host: second}, PauseRollout{notes, true}
	next := func(l *ledger) { l.finish().promoted("r3", "newer").step(second) }
	tellAll(t, func(l *ledger) { l.promoted("r2", "new").step(second) }, map[string]story{
		"pending":                          {nothing, "ready"},
		"held":                             {does(hold), "held!"},
		"left for manual release":          {does(manual), "held!"},
		"released":                         {does(hold, release), "ready"},
		"released by hand":                 {does(manual, release), "ready"},
		"held beyond the rollout's end":    {func(l *ledger) { l.do(hold).finish().starts(second, "old") }, "held!"},
		"released after the rollout's end": {func(l *ledger) { l.do(hold).finish().do(release).starts(second, "new") }, "ready"},
		"held through the next rollout":    {func(l *ledger) { next(l.do(hold)) }, "held!"},
		"manual again in the next rollout": {func(l *ledger) { next(l.do(manual, release).swaps(second)) }, "held!"},
		"free in the next rollout":         {func(l *ledger) { next(l.do(hold, release).swaps(second)) }, "ready"},
		"released for good":                {func(l *ledger) { next(l.do(manual, ReleaseHost{Host: second, ForGood: true}).swaps(second)) }, "ready"},
		"paused":                           {does(pause), "held!"},
		"replaced":                         {does(pause, deploy("r3", "newer", HostRef{})), "void"},
		"rolled back while held":           {does(hold, Rollback{notes, "back", buildid.Parse("new"), claim.IfUnchanged}), "void"},
		"the host is stopped":              {does(stopSecond), "void"},
		"failed, and retried": {func(l *ledger) {
			l.do(Advance{}).begins(second).admits(second).fails(second, claim.Finding{Revertible: true}).queues(second, "").
				do(RetryRollout{notes, "r3", buildid.Parse("new"), 1}, PlanRollout{App: notes, Rollout: "r3", Canary: second})
		}, "ready"},
	})
}

func TestWhenTheWatchdogWantsOrHoldsACure(t *testing.T) {
	for _, kind := range []string{upkeep.Health, upkeep.Drift} {
		policy := func(own, other upkeep.Mode) func(*ledger) {
			return sets(func(p *upkeep.Policy) {
				windowed(p)
				if kind == upkeep.Health {
					p.Health, p.Drift = own, other
				} else {
					p.Health, p.Drift = other, own
				}
			})
		}
		off, inWindow := policy(upkeep.Off, upkeep.On), policy(upkeep.InWindow, upkeep.On)
		open := OpenIncident{second, kind}
		t.Run(kind, func(t *testing.T) {
			tellAll(t, func(l *ledger) { l.promoted("r2", "new").finish().do(open) }, map[string]story{
				"open":                              {func(l *ledger) { l.refuses(fault.Stale, open) }, "ready"},
				"recovering":                        {func(l *ledger) { l.do(Advance{}).refuses(fault.Stale, CloseIncident{l.lastOperation()}) }, "running"},
				"closed":                            {func(l *ledger) { l.do(CloseIncident{l.lastOperation()}) }, "void"},
				"closed while forbidden":            {func(l *ledger) { off(l.do(CloseIncident{l.lastOperation()})) }, "void"},
				"forbidden":                         {off, "held!"},
				"the other kind is forbidden":       {policy(upkeep.On, upkeep.Off), "ready"},
				"maintenance is off":                {sets(func(p *upkeep.Policy) { p.Enabled = false }), "ready"},
				"outside its window":                {inWindow, "held"},
				"inside its window":                 {func(l *ledger) { inWindow(l); l.windowUntil(time.Hour) }, "ready"},
				"forbidden, and so in nobody's way": {func(l *ledger) { off(l); l.do(restart(second)) }, "held! running"},
				"the host is stopped":               {func(l *ledger) { l.do(stopSecond).refuses(fault.Stale, open) }, "void"},
				"the host is fenced":                {does(fenceSecond), "void"},
			})
		})
	}
}

func TestWhenMaintenanceWantsOrHoldsAJob(t *testing.T) {
	for kind, withoutUpdates := range map[string]string{upkeep.ByHand: "ready", upkeep.Periodic: "ready", upkeep.Update: "held!"} {
		queued := Maintain{Hosts: []HostRef{second}, Action: queue.Swap, Job: kind}
		t.Run(kind, func(t *testing.T) {
			tellAll(t, func(l *ledger) {
				l.promoted("r2", "new").finish().policy(func(p *upkeep.Policy) { p.Updates = true }).do(queued)
			}, map[string]story{
				"queued twice":                {does(queued), "ready"},
				"restarting":                  {does(Advance{}), "running"},
				"maintenance is off":          {sets(func(p *upkeep.Policy) { p.Enabled = false }), "held!"},
				"updates are off":             {sets(func(p *upkeep.Policy) { p.Updates = false }), withoutUpdates},
				"outside the window":          {sets(windowed), "held"},
				"inside the window":           {func(l *ledger) { l.policy(windowed).windowUntil(time.Hour).do(Advance{}) }, "running"},
				"nobody saw the window close": {func(l *ledger) { l.policy(windowed).windowUntil(0).do(Advance{}) }, "held"},
				"an earlier policy's window":  {func(l *ledger) { l.policy(windowed).do(NoteWindow{1, ledgerTime.Add(time.Hour)}) }, "held"},
				"the host is stopped":         {does(stopSecond), "void"},
				"the host is fenced":          {does(fenceSecond), "void"},
			})
		})
	}
}

func TestWhatAnOperationWaitsFor(t *testing.T) {
	newBeta, destroy, byHand := startBeta("b", "trial", second), Enqueue{Host: second, Action: queue.Destroy}, job(upkeep.ByHand, second)
	noRoom := func(l *ledger) *ledger { return l.do(restart(second)).full(true).ends(second, queue.Waiting, "") }
	swapping := func(l *ledger) *ledger { return l.promoted("r2", "new").step(second).do(Advance{}) }
	shared := func(l *ledger) *ledger {
		return l.policy(func(p *upkeep.Policy) { p.Enabled = false }).do(job(upkeep.Periodic, second), unhealthy(second))
	}
	tellAll(t, nothing, map[string]story{
		"with no sources, nothing":      {does(restart(second)), "running"},
		"one that has started":          {does(byHand, Advance{}, newBeta), "running operation-conflict"},
		"a younger one of a lower rank": {does(byHand, unhealthy(second)), "operation-conflict ready"},
		"the older of one rank":         {does(unhealthy(second), restart(second)), "ready operation-conflict"},
		"a held step, and so an operator": {func(l *ledger) {
			l.promoted("r2", "new").step(second).do(HoldHost{second, claim.Once}, restart(second))
		}, "held! operation-conflict!"},
		"the watchdog overrules a shared job": {func(l *ledger) { shared(l) }, "ready"},
		"a closed incident ends a shared job": {func(l *ledger) { shared(l).do(CloseIncident{l.lastOperation()}) }, "void"},
		"a beta's swap before its beta":       {does(newBeta, restart(second)), "awaiting-empty operation-conflict"},
		"a beta that is ready to promote":     {func(l *ledger) { l.do(newBeta).tries(second).do(restart(second)) }, "beta-work!"},
		"a beta before a campaign":            {func(l *ledger) { l.do(newBeta).tries(second).do(deploy("r2", "new", HostRef{}), restart(second)) }, "beta-work!"},
		"no beta that an incident has failed": {func(l *ledger) { l.do(newBeta).tries(second).do(unhealthy(second)).betaIs(beta.Failed) }, "ready"},
		"no beta, for a stop":                 {func(l *ledger) { l.do(newBeta).tries(second).do(Enqueue{Host: second, Action: queue.Stop}) }, "running"},
		"a step that is not yet made":         {does(deploy("r2", "new", HostRef{}), restart(second)), "campaign-work"},
		"no campaign that passes it over":     {func(l *ledger) { l.do(deploy("r2", "new", HostRef{}), restart(second)).plans(first) }, "running"},
		"the canary":                          {func(l *ledger) { l.do(deploy("r2", "new", HostRef{})).plans(first).step(second) }, "canary"},
		"the rollout's concurrency":           {func(l *ledger) { l.promoted("r2", "new").step(first).step(second).do(Advance{}) }, "concurrency"},
		"the concurrency of jobs": {func(l *ledger) {
			l.policy(func(p *upkeep.Policy) { p.Concurrency = 1 }).do(job(upkeep.ByHand, first, second), Advance{})
		}, "concurrency"},
		"no step of a booked build": {func(l *ledger) {
			l.do(deploy("r2", "new", HostRef{})).plans(first).step(second).begins(first).fails(first, claim.Finding{})
		}, "void"},
		"room on its node, before all else": {func(l *ledger) { noRoom(l).do(newBeta) }, "capacity awaiting-empty"},
		"no room that has come free":        {func(l *ledger) { noRoom(l).full(false) }, "ready"},
		"no room, for a destroy":            {func(l *ledger) { noRoom(l).do(destroy) }, "capacity running"},
		"a running swap, for a destroy":     {func(l *ledger) { swapping(l).do(destroy) }, "running operation-conflict"},
		"no settling swap, for a destroy":   {func(l *ledger) { swapping(l).ends(second, queue.AwaitingHealth, "").do(destroy) }, "awaiting-health running"},
		"no other host":                     {does(Enqueue{Host: first, Action: queue.Stop}, restart(second)), "running"},
		"one pass starts all that is due": {func(l *ledger) {
			l.do(job(upkeep.ByHand, first, second), Advance{}).queues(first, "running").ignores(Advance{})
		}, "running"},
	})
}

func TestFourSourcesOnOneHostRunInRankOrder(t *testing.T) {
	l := serving(t).do(job(upkeep.ByHand, second)).do(deploy("r2", "new", HostRef{}), restart(second), startBeta("b", "trial", second)).
		step(second).queues(second, "operation-conflict operation-conflict awaiting-empty operation-conflict").
		swaps(first).tries(second).queues(second, "operation-conflict! operation-conflict! beta-work!").
		do(CancelBeta{notes, "b", claim.KeepData}).queues(second, "operation-conflict operation-conflict transition").
		reverts(second, claim.KeepData).do(Advance{}).queues(second, "operation-conflict operation-conflict running")
	l.swaps(second).do(Advance{}).queues(second, "operation-conflict running").ends(second, queue.Done, "").do(Advance{}).queues(second, "running")
}

func TestPastItsBudgetAHostIsDownUntilItsOperatorStartsIt(t *testing.T) {
	l := serving(t)
	for range upkeep.Default.Budget + 1 {
		denial, _ := l.Denial(l.host(second))
		equal(t, "the denial", denial, "")
		l.do(unhealthy(second), Advance{}).ends(second, queue.Done, "")
	}
	denial, _ := l.refuses(fault.Stale, unhealthy(second)).Denial(l.host(second))
	equal(t, "the denial", denial, "restart-budget")
	l.do(Enqueue{Host: second, Action: queue.Start}).ends(second, queue.Done, "").do(unhealthy(second))
	equal(t, "the next cure", l.OperationsOn(l.host(second))[0].Action, queue.Restart)
}

func TestARepeatedRequestMakesNoSecondOperationAfterTheFirstHasEnded(t *testing.T) {
	start := Enqueue{Host: second, Action: queue.Start, Key: "k"}
	deployed(t).do(start).ends(second, queue.Done, "").ignores(start)
}
