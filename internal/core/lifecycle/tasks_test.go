package lifecycle

import (
	"testing"

	"torpor/internal/core/fault"
)

func task(id AskID) Asked { return Asked{ID: id, Goal: Task} }

func working(t *testing.T) *script { return asleep(t).on(task(1), "work 1 for 1") }

var paused = replanned(func(p *Plan) { p.Paused = true })

func TestATaskStopsTheAppAndRequestsWaitThroughIt(t *testing.T) {
	awake(t).on(task(1), "hold; halt 1").
		on(RequestsWaiting{}, "").
		on(proven(1), "work 2 for 1").shows("working").mayRetire(false).
		on(Worked{Of: 2}, "halt 2").
		on(proven(2), "answer 1 ok; launch 3 a")
}

func TestTasksTakeTurnsAndEachHasItsOwnOutcome(t *testing.T) {
	working(t).on(task(2), "").
		on(Worked{1, fault.New(fault.DataDamaged, "a bit flipped")}, "halt 1").
		on(proven(1), "answer 1 data-damaged; work 2 for 2").
		on(Worked{Of: 1}, "").
		on(Worked{Of: 2}, "halt 2").
		on(proven(2), "answer 2 ok").shows("asleep").mayRetire(true)
}

func TestATaskIsNotDoneWhileItsStopIsUnproven(t *testing.T) {
	working(t).on(Worked{Of: 1}, "halt 1").on(doubted(1), "refuse stop-unproven 5s; answer 1 stop-unproven; timer 1s")
}

func TestATaskForAnIdleHostSparesOneInUse(t *testing.T) {
	ifIdle := Asked{ID: 9, Goal: Task, IfIdle: true}
	for _, s := range []*script{waking(t), awake(t), stopping(t), working(t)} {
		s.on(ifIdle, "answer 9 conflict")
	}
	asleep(t).on(ifIdle, "work 1 for 9")
}

func TestAFenceInterruptsATaskAndItsEvidenceWaitsForTheStop(t *testing.T) {
	working(t).on(fencedAt(fence), "refuse fenced 5s; halt 1").
		on(prove(2, fence), "").
		on(Worked{Of: 1}, "").
		on(proven(1), "answer 1 unavailable; evidence 2 emptied").
		on(task(3), "answer 3 fenced")
}

func TestAStoppedHostAllowsTasks(t *testing.T) {
	asleep(t).on(replanned(func(p *Plan) { p.Denial = Stopped }), "refuse stopped 5s").on(task(1), "work 1 for 1")
}

func TestATaskEndsWhenItsAskerLeavesOrTheActorRestarts(t *testing.T) {
	working(t).on(Withdrawn{1, fault.New(fault.Timeout, "late")}, "answer 1 timeout; halt 1")
	working(t).on(Restarted{}, "hold; halt 1").on(proven(1), "answer 1 unavailable")
}

func TestAPausedHostHoldsRequestsUntilItsDataIsBack(t *testing.T) {
	awake(t).on(paused, "hold; timer 1s; halt 1").
		on(RequestsWaiting{}, "").
		on(proven(1), "").mayRetire(false).
		on(task(1), "work 2 for 1").
		on(Replanned{usual}, "").
		on(Asked{ID: 2, Goal: Finish}, "").
		on(Worked{Of: 2}, "halt 2").
		on(proven(2), "answer 1 ok; answer 2 ok; launch 3 a")
}

func TestAWakeThatAPauseOvertakesIsAnsweredByTheNextOne(t *testing.T) {
	asleep(t).on(Asked{ID: 1, Goal: Wake}, "launch 1 a").
		on(paused, "").
		on(Ready{1}, "timer 1m0s; halt 1").
		on(proven(1), "").
		on(Replanned{usual}, "launch 2 a").
		on(Ready{2}, "admit; timer 1m0s; answer 1 ok")
}
