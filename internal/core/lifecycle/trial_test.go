package lifecycle

import (
	"testing"

	"torpor/internal/core/buildid"
)

func overlapping(t *testing.T) *script {
	return awake(t).on(replanned(func(p *Plan) {
		p.Build, p.Keeps, p.Trial, p.Overlap = buildid.Start{Build: buildid.Parse("b")}, buildid.Parse("a"), true, true
	}), "timer 1s").
		on(Asked{ID: 1, Goal: Swap, Build: buildid.Start{Build: buildid.Parse("b")}}, "overlap 1 b")
}

func TestAnOverlapSwitchesWithoutHoldingARequest(t *testing.T) {
	overlapping(t).on(Asked{ID: 2, Goal: Swap, Build: buildid.Start{Build: buildid.Parse("b")}}, "").on(Timer{Of: 1}, "timer 1m0s").
		on(Overlapped{Of: 1}, "switch; answer 1 ok; answer 2 ok").on(Overlapped{Of: 1}, "")
}

func TestTheOldBuildCarriesOnAfterAFailedOverlap(t *testing.T) {
	overlapping(t).on(Overlapped{Of: 1, Failure: Failure{Reason: Exited}}, "answer 1 wake-failed").shows("awake")
}

func TestAStopDuringAnOverlapIsNotFollowedByASwitch(t *testing.T) {
	overlapping(t).on(failed(1, Crashed), "hold; halt 1").on(Overlapped{Of: 1}, "")
}

var withheld = replanned(func(p *Plan) { p.Withheld = true })

func TestAWithheldBuildIsNotStarted(t *testing.T) {
	asleep(t).on(withheld, "refuse held-down 5s").on(RequestsWaiting{}, "").on(Asked{ID: 1, Goal: Wake}, "answer 1 conflict").
		on(Replanned{usual}, "hold").on(RequestsWaiting{}, "launch 1 a")
}

func TestAWithheldBuildThatRunsIsLeftAloneUntilItDies(t *testing.T) {
	awake(t).on(withheld, "timer 1s").on(Timer{Of: 1}, "timer 1m0s").on(Asked{ID: 1, Goal: Restart}, "answer 1 conflict").
		on(failed(1, Crashed), "refuse held-down 5s; halt 1").on(proven(1), "timer 50ms").on(Timer{Of: 1}, "")
}

func TestOnlyTheNextBuildAndTheOneThatIsKeptMayGoOnRunning(t *testing.T) {
	next := func(build string, revision uint64, keeps string) Replanned {
		return replanned(func(p *Plan) {
			p.Build, p.Keeps = buildid.Start{Build: buildid.Parse(build), Revision: revision}, buildid.Parse(keeps)
		})
	}
	awake(t).on(next("b", 0, "a"), "timer 1s").on(next("a", 2, "b"), "timer 1s").
		on(next("b", 0, "b"), "timer 1s; hold; halt 1").on(proven(1), "launch 2 b")
	waking(t).on(next("b", 0, "b"), "halt 1")
}

func TestAnUndoEndsTheStartThatItUndoesAndOtherPausesLetItFinish(t *testing.T) {
	waking(t).on(replanned(func(p *Plan) { p.Paused = true }), "").on(replanned(func(p *Plan) { p.Paused, p.Undo = true, true }), "halt 1").
		on(proven(1), "").on(Replanned{usual}, "launch 2 a")
}
