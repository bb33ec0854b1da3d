package lifecycle

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/fault"
)

func TestARequestWakesTheHostAndIdlenessPutsItToSleep(t *testing.T) {
	asleep(t).mayRetire(true).
		on(RequestsWaiting{}, "launch 1 a").shows("waking").
		on(RequestsWaiting{}, "").
		on(Ready{1}, "admit; timer 1m0s").shows("awake").mayRetire(false).
		on(Timer{Of: 1}, "hold if quiet 1m0s").
		on(StillActive{1, 20 * time.Second}, "timer 20s").
		on(Timer{Of: 1}, "hold if quiet 1m0s").
		on(WentQuiet{1}, "hold; halt 1").shows("stopping").
		on(proven(1), "").shows("asleep").mayRetire(true)
}

func TestARequestDuringAStopWaitsForTheProofAndThenWakesTheHost(t *testing.T) {
	stopping(t).on(RequestsWaiting{}, "").on(proven(1), "launch 2 a")
}

func TestReportsOfAnEarlierWakeAreDropped(t *testing.T) {
	s := stopping(t).on(proven(1), "").on(RequestsWaiting{}, "launch 2 a")
	for _, late := range []Event{Ready{1}, failed(1, Crashed), proven(1), Timer{Of: 1}, WentQuiet{1}} {
		s.on(late, "").shows("waking")
	}
}

func TestABusyAppStaysAwakeUntilItsHoldExpires(t *testing.T) {
	busy := Timer{Of: 1, Busy: true}
	awake(t).on(busy, "timer 1s").
		after(time.Hour-time.Millisecond).on(busy, "timer 1ms").
		after(time.Millisecond).on(busy, "hold if quiet 1m0s")
}

func TestAnAlwaysOnHostWakesUnaskedAndRefusesToSleep(t *testing.T) {
	resume(t, untried, replanned(func(p *Plan) { p.Idle = 0 }).Plan, "launch 1 a").
		on(Ready{1}, "admit").
		on(Timer{Of: 1}, "").
		on(Asked{ID: 1, Goal: Sleep}, "answer 1 conflict").shows("awake")
}

func TestAnEarlyExitIsTriedOnceMoreWhileRequestsWait(t *testing.T) {
	s := asleep(t).on(Asked{ID: 1, Goal: Wake}, "launch 1 a").
		on(failed(1, Exited), "halt 1").
		on(proven(1), "launch 2 a").
		on(failed(2, Exited), "halt 2").
		on(proven(2), "answer 1 wake-failed; refuse wake-failed 1s; timer 1s").shows("down exited")
	if cause, _ := errors.AsType[Failure](s.last[0].(Answer).Err); cause.Reason != Exited || cause.Build.String() != "a" {
		t.Fatalf("the answer carries %+v", cause)
	}
	s.on(RequestsWaiting{}, "").on(Timer{Of: 2}, "hold").shows("down exited").mayRetire(true)
}

func TestCrashesBackOffUpToACapAndASteadyRunForgetsThem(t *testing.T) {
	s, turn := awake(t), Of(1)
	crash := func(resting, reopening string) {
		t.Helper()
		s.on(failed(turn, Crashed), fmt.Sprintf("hold; halt %d", turn)).
			on(proven(turn), resting).shows("down crashed").
			on(Timer{Of: turn}, fmt.Sprintf("%slaunch %d a", reopening, turn+1)).
			on(Ready{turn + 1}, "admit; timer 1m0s")
		turn++
	}
	for _, delay := range []string{"50ms", "100ms", "200ms", "400ms", "800ms", "1.6s"} {
		crash("timer "+delay, "")
	}
	for _, delay := range []string{"3.2s", "6.4s", "12.8s", "25.6s", "51.2s", "1m0s", "1m0s"} {
		crash(fmt.Sprintf("refuse crashed %s; timer %[1]s", delay), "hold; ")
	}
	s.after(steadyAfter)
	crash("timer 50ms", "")
}

func TestACrashedHostThatNobodyWantsIsNotRestarted(t *testing.T) {
	awake(t).on(failed(1, Crashed), "hold; halt 1").
		on(proven(1), "timer 50ms").
		on(Timer{Of: 1, Quiet: time.Hour}, "").mayRetire(true)
}

func TestAFullNodeRefusesRequestsWithoutBlamingTheApp(t *testing.T) {
	waking(t).on(failed(1, TooManyAwake), "halt 1").
		on(proven(1), "refuse too-many-awake 1s; timer 1s").shows("asleep")
}

func TestARestartIsAnsweredOnlyByAWakeThatBeganAfterIt(t *testing.T) {
	waking(t).on(Asked{ID: 1, Goal: Restart}, "").
		on(Ready{1}, "admit; timer 1m0s; hold; halt 1").
		on(proven(1), "launch 2 a").
		on(Ready{2}, "admit; timer 1m0s; answer 1 ok")
}

func TestARestartGoesOnWhenItsAskerLeaves(t *testing.T) {
	awake(t).on(Asked{ID: 1, Goal: Restart}, "hold; halt 1").
		on(Withdrawn{1, fault.New(fault.Timeout, "late")}, "answer 1 timeout").
		on(Withdrawn{1, fault.New(fault.Timeout, "late")}, "").
		on(proven(1), "launch 2 a")
}

func TestAHostAskedToSleepDoesNotRetryAFailedWake(t *testing.T) {
	asleep(t).on(Asked{ID: 1, Goal: Wake}, "launch 1 a").
		on(Withdrawn{1, fault.New(fault.Timeout, "late")}, "answer 1 timeout").
		on(Asked{ID: 2, Goal: Sleep}, "").
		on(failed(1, Exited), "halt 1").
		on(proven(1), "answer 2 ok").mayRetire(true)
}

func TestASwapHoldsRequestsFromTheOldBuildToTheNew(t *testing.T) {
	awake(t).on(trying("b"), "timer 1s").
		on(Asked{ID: 1, Goal: Swap, Build: buildid.Start{Build: buildid.Parse("b")}}, "hold; halt 1").
		on(proven(1), "launch 2 b").
		on(Ready{2}, "admit; timer 1m0s; answer 1 ok").
		on(Asked{ID: 2, Goal: Swap, Build: buildid.Start{Build: buildid.Parse("b")}}, "answer 2 ok").
		on(Asked{ID: 3, Goal: Swap, Build: buildid.Start{Build: buildid.Parse("c")}}, "answer 3 stale")
}

func TestRequestsWaitThroughAFailedSwapForTheOldBuild(t *testing.T) {
	awake(t).on(trying("b"), "timer 1s").
		on(Asked{ID: 1, Goal: Swap, Build: buildid.Start{Build: buildid.Parse("b")}}, "hold; halt 1").
		on(RequestsWaiting{}, "").
		on(proven(1), "launch 2 b").
		on(failed(2, MigrateFailed), "halt 2").
		on(proven(2), "answer 1 wake-failed; timer 1s").
		on(Replanned{usual}, "launch 3 a")
}

func TestARestartedActorAdoptsItsAppOrProvesItGone(t *testing.T) {
	awake(t).on(Restarted{Alive: true}, "admit; timer 1s").shows("awake")
	awake(t).on(Restarted{}, "admit; hold; halt 1").on(proven(1), "launch 2 a")
	waking(t).on(Restarted{}, "hold; halt 1").on(Ready{1}, "").on(proven(1), "launch 2 a")
	stopping(t).on(Restarted{}, "hold; halt 1")
}

func TestEachBarRefusesRequestsAndWakesWithItsOwnWord(t *testing.T) {
	for denial, code := range map[Denial]fault.Code{
		Fenced: fault.Fenced, Stopped: fault.Stopped, Deleting: fault.Conflict, NoBuild: fault.Conflict, ShuttingDown: fault.Unavailable,
	} {
		asleep(t).on(replanned(func(p *Plan) { p.Denial = denial }), fmt.Sprintf("refuse %s 5s", denial)).
			on(Asked{ID: 1, Goal: Wake}, "answer 1 "+string(code)).shows("down " + string(denial))
	}
}

func TestAFailureIsShownWithoutAnActorUntilTheBuildChanges(t *testing.T) {
	s := waking(t).on(failed(1, StartTimeout), "halt 1")
	record := Record{Proof: emptied, Health: s.last[0].(Halt).Health}
	if got := Describe(record, usual); got.State != Down || got.Reason != string(StartTimeout) {
		t.Errorf("on the build that failed: %+v", got)
	}
	if got := Describe(record, trying("b").Plan); got.State != string(Asleep) {
		t.Errorf("on another build: %+v", got)
	}
}
