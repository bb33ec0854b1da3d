package lifecycle

import (
	"testing"

	"torpor/internal/core/claim"
)

var (
	moveFence = claim.Fence{Generation: 9, Owner: "move"}
	cutOff    = replanned(func(p *Plan) { p.Paused, p.InTransit, p.Cut = true, true, moveFence })
	landing   = replanned(func(p *Plan) { p.InTransit = true })
	gone      = replanned(func(p *Plan) { p.Denial = Elsewhere })
)

func ordered(id AskID) Asked { return Asked{ID: id, Goal: Task, Ordered: true} }

func TestACutHoldsRequestsStopsTheAppAndThenGivesEvidence(t *testing.T) {
	for _, s := range []*script{
		waking(t).on(cutOff, "halt 1").on(Ready{1}, ""),
		awake(t).on(cutOff, "hold; timer 1s; halt 1"),
		stopping(t).on(cutOff, ""),
	} {
		s.on(prove(1, moveFence), "").on(RequestsWaiting{}, "").on(proven(1), "evidence 1 emptied").on(Asked{ID: 2, Goal: Wake}, "").shows("asleep")
	}
}

func TestACutGivesEvidenceOnlyUnderItsOwnFenceAndOnlyWhileItStands(t *testing.T) {
	stopping(t).on(prove(1, moveFence), "answer 1 stop-unproven").on(cutOff, "").on(prove(2, fence), "answer 2 stop-unproven").
		on(prove(3, moveFence), "").on(Replanned{usual}, "answer 3 stop-unproven")
}

func TestAFencedHostThatIsCutGivesEvidenceUnderEitherFence(t *testing.T) {
	both := cutOff
	both.Plan.Denial, both.Plan.Fence = Fenced, fence
	asleep(t).on(both, "refuse fenced 5s").on(prove(1, moveFence), "evidence 1 never-launched").on(prove(2, fence), "evidence 2 never-launched")
}

func TestRequestsHeldThroughACutWakeTheHostAfterARollbackAndAreSentOnAfterACommit(t *testing.T) {
	held := func() *script {
		return asleep(t).on(cutOff, "").on(RequestsWaiting{}, "").on(Asked{ID: 1, Goal: Wake}, "")
	}
	held().on(Replanned{usual}, "launch 1 a").on(Ready{1}, "admit; timer 1m0s; answer 1 ok")
	held().on(gone, "refuse elsewhere 5s; answer 1 stale").mayRetire(true)
}

func TestAHostThatHasGoneElsewhereStopsAndGivesNoEvidence(t *testing.T) {
	awake(t).on(gone, "refuse elsewhere 5s; timer 1s; halt 1").on(proven(1), "").
		on(prove(1, moveFence), "answer 1 stop-unproven").on(RequestsWaiting{}, "").mayRetire(true)
}

func TestALandingHostWakesForItsProbe(t *testing.T) {
	asleep(t).on(landing, "").on(Asked{ID: 1, Goal: Wake}, "launch 1 a")
}

func TestOnlyAnOrderedTaskTouchesAHostThatIsUnsettledOrDenied(t *testing.T) {
	for code, s := range map[string]*script{
		"conflict": asleep(t).on(landing, ""),
		"stale":    asleep(t).on(gone, "refuse elsewhere 5s"),
		"fenced":   asleep(t).on(fencedAt(fence), "refuse fenced 5s"),
	} {
		s.on(Asked{ID: 1, Goal: Task}, "answer 1 "+code).on(ordered(2), "work 1 for 2").on(Worked{Of: 1}, "halt 1").on(proven(1), "answer 2 ok")
	}
}

func TestACutEndsAnOrdinaryTaskAndItsEvidenceWaitsForAnOrderedOne(t *testing.T) {
	asleep(t).on(Asked{ID: 1, Goal: Task}, "work 1 for 1").on(cutOff, "halt 1").on(proven(1), "answer 1 unavailable")
	asleep(t).on(ordered(1), "work 1 for 1").on(cutOff, "").on(prove(2, moveFence), "").
		on(Worked{Of: 1}, "halt 1").on(proven(1), "answer 1 ok; evidence 2 emptied")
}
