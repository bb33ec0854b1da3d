package lifecycle

import "testing"

func TestACrowdedNodePutsAnIdleHostToSleepAtOnce(t *testing.T) {
	awake(t).on(Crowded{Of: 1}, "hold if quiet 0s").on(WentQuiet{1}, "hold; halt 1")
}

func TestACrowdedNodeSparesAHostThatMayNotSleep(t *testing.T) {
	awake(t).on(Crowded{Of: 1, Busy: true}, "").on(Crowded{Of: 2}, "")
	awake(t).on(withheld, "timer 1s").on(Crowded{Of: 1}, "")
	for _, s := range []*script{overlapping(t), waking(t), stopping(t), asleep(t)} {
		s.on(Crowded{Of: 1}, "")
	}
	alwaysOn := usual
	alwaysOn.Idle = 0
	s := awake(t)
	s.host, _ = s.host.Step(Replanned{alwaysOn}, s.now)
	s.on(Crowded{Of: 1}, "").shows("awake")
}

func TestAHostPastItsRestartBudgetRunsTasksButNotItsApp(t *testing.T) {
	exhausted := replanned(func(p *Plan) { p.Denial = Exhausted })
	down := func() *script { return asleep(t).on(exhausted, "refuse restart-budget 5s") }
	down().on(RequestsWaiting{}, "").on(Asked{ID: 1, Goal: Wake}, "answer 1 stopped").shows("down restart-budget").
		on(Replanned{usual}, "hold").on(RequestsWaiting{}, "launch 1 a")
	down().on(task(1), "work 1 for 1")
}
