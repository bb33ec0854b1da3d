package swap

import (
	"errors"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
)

const (
	leftAsleep = "cancel conflict: notes.test sleeps, and changes at its next wake"
	mayNotTry  = "cancel conflict: notes.test may not try the build"
)

func passed(f *Facts) {
	f.Claim.Good = newBuild
	f.Start.Trial = false
}

func denied(f *Facts)   { f.Start = state.Start{Build: &state.Build{ID: oldBuild}} }
func paused(f *Facts)   { f.App.Rollout.Paused = true }
func canary(f *Facts)   { f.App.Rollout.Canary = f.Claim.Incarnation }
func swapping(f *Facts) { f.Claim.Transition = claim.Swapping{} }

func refused(code fault.Code) Answer { return Answer{Err: fault.New(code, "refused")} }

func TestAnAwakeHostSwapsSettlesAndFinishes(t *testing.T) {
	begin(t, queue.Rollout).
		sees(runsOld, "ask new").hears(Answer{}, "await health").
		given(swapping).sees(runsNew, "ask new").hears(Answer{}, "wait").
		given(passed).sees(runsNew, "finish")
}

func TestAHostThatHasPassedIsAskedOnlyIfItWouldNotRunTheBuild(t *testing.T) {
	begin(t, queue.Rollout).given(passed).
		sees(runsOld, "ask new").
		sees(asleep, "finish").
		given(func(f *Facts) { f.Start.Withheld = true }).sees(asleep, leftAsleep)
}

func TestAPlainSleeperIsNotWoken(t *testing.T) {
	begin(t, queue.Rollout).sees(stopping, "wait").sees(asleep, leftAsleep)
}

func TestTheCanaryIsWokenUntilTheBuildIsPromoted(t *testing.T) {
	begin(t, queue.Rollout).given(canary).
		sees(asleep, "ask new").
		sees(stopping, "ask new").
		given(func(f *Facts) { f.App.Rollout.PromotedAt = time.Unix(1, 0) }).sees(asleep, leftAsleep)
}

func TestAChosenSleeperIsWoken(t *testing.T) {
	begin(t, queue.Beta).sees(asleep, "ask new if empty")
	begin(t, queue.Maintenance).sees(asleep, "ask new")
	begin(t, queue.Rollout).given(func(f *Facts) { f.Claim.Permit.Build = newBuild }).sees(asleep, "ask new")
	begin(t, queue.Rollout).given(func(f *Facts) { f.Claim.Trial = &claim.Trial{} }).sees(asleep, "ask new")
}

func TestAFullNodeRequeuesOnlyASwapThatHasNotBegun(t *testing.T) {
	begin(t, queue.Rollout).given(canary).sees(crowded, "requeue").given(swapping).sees(crowded, "ask new")
}

func TestADeniedBuildCancelsTheSwapUnlessItsRolloutIsPaused(t *testing.T) {
	begin(t, queue.Rollout).given(denied).sees(runsOld, mayNotTry).given(paused).sees(runsOld, "wait")
	begin(t, queue.Beta).given(denied).given(paused).sees(runsOld, mayNotTry)
}

func TestASwapWaitsForAHostThatIsOtherwiseBusy(t *testing.T) {
	begin(t, queue.Rollout).sees(Report{Unreachable: true}, "wait")
	begin(t, queue.Rollout).given(func(f *Facts) { f.Claim.Transition = claim.Moving{} }).sees(runsOld, "wait")
	begin(t, queue.Rollout).given(func(f *Facts) { f.Claim.Return = claim.KeepData }).sees(runsOld, "wait")
	begin(t, queue.Rollout).given(denied).given(func(f *Facts) { f.Claim.Good = buildid.ID{} }).sees(runsOld, "wait")
}

func TestATransientErrorIsRetried(t *testing.T) {
	begin(t, queue.Rollout).
		hears(refused(fault.Stale), "wait").
		hears(refused(fault.NoQuorum), "wait").
		hears(refused(fault.Timeout), "wait").
		hears(refused(fault.Unavailable), "wait").
		hears(Answer{Err: errors.New("no answer"), Lost: true}, "wait").
		hears(Answer{Err: fault.New(fault.WakeFailed, "%w", lifecycle.Failure{Reason: lifecycle.NoQuorum})}, "wait").
		hears(Answer{}, "await health")
}

func TestAStoppedOrFencedHostCancelsTheSwapAndAnyOtherErrorFailsIt(t *testing.T) {
	begin(t, queue.Rollout).hears(refused(fault.Stopped), "cancel stopped: refused")
	begin(t, queue.Rollout).hears(refused(fault.Fenced), "cancel fenced: refused")
	begin(t, queue.Rollout).hears(refused(fault.WakeFailed), "fail: refused")
}
