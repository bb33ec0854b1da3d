package lifecycle

import (
	"reflect"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

func TestEvidenceWaitsForTheProofThatEveryProcessIsGone(t *testing.T) {
	awake(t).on(failed(1, Crashed), "hold; halt 1").
		on(fencedAt(fence), "refuse fenced 5s").
		on(prove(1, fence), "").
		on(doubted(1), "answer 1 stop-unproven; timer 1s").
		on(prove(2, fence), "halt 1").
		on(proven(1), "evidence 2 emptied")
}

func TestEvidenceNamesOneHostAndOneFenceAndGivesNoLeaveToStart(t *testing.T) {
	s := asleep(t).on(fencedAt(fence), "refuse fenced 5s").on(prove(1, fence), "evidence 1 never-launched")
	evidence := s.last[0].(Answer).Evidence
	if evidence.Incarnation() != "life-1" || evidence.Stop() != (claim.Stop{By: holder, Fence: fence}) {
		t.Fatalf("the evidence is %+v", evidence)
	}
	s.on(Asked{ID: 2, Goal: Wake}, "answer 2 fenced")
}

func TestNoOtherPackageCanFillInEvidence(t *testing.T) {
	for field := range reflect.TypeFor[Evidence]().Fields() {
		if field.IsExported() {
			t.Errorf("Evidence.%s is exported", field.Name)
		}
	}
}

func TestEvidenceIsGivenOnlyUnderAFenceThatThisNodeHasApplied(t *testing.T) {
	asleep(t).on(prove(1, fence), "answer 1 stop-unproven").
		on(replanned(func(p *Plan) { p.Denial = Stopped }), "refuse stopped 5s").
		on(prove(2, claim.Fence{}), "answer 2 stop-unproven").
		on(fencedAt(fence), "refuse fenced 5s").
		on(prove(3, claim.Fence{Generation: 8, Owner: fence.Owner}), "answer 3 stop-unproven").
		on(prove(4, claim.Fence{Generation: fence.Generation}), "answer 4 stop-unproven")
}

func TestAHostThatNeverLaunchedIsStoppedAndAnUnrecordedExitIsNot(t *testing.T) {
	plan := fencedAt(fence).Plan
	resume(t, untried, plan, "refuse fenced 5s").on(prove(1, fence), "evidence 1 never-launched")
	resume(t, Record{}, plan, "refuse fenced 5s; halt 0").
		on(prove(1, fence), "").
		on(Halted{Proof: NewBoot}, "evidence 1 new-boot")
}

func TestOnlyProofAboutTheDoubtedWakeEndsTheDoubt(t *testing.T) {
	unproven(t).on(proven(0), "").on(proven(2), "").
		on(fencedAt(fence), "refuse fenced 5s").
		on(Replanned{usual}, "refuse stop-unproven 5s").
		on(Restarted{}, "refuse stop-unproven 5s; halt 1").shows("down stop-unproven").
		on(proven(1), "hold").shows("asleep")
}

func TestStoppingAHostThatRunsNothingKeepsItsEarlierRecord(t *testing.T) {
	resume(t, Record{Proof: NewBoot}, usual, "").
		on(Asked{ID: 1, Goal: Sleep}, "answer 1 ok").
		on(fencedAt(fence), "refuse fenced 5s").
		on(prove(2, fence), "evidence 2 new-boot")
	resume(t, Record{}, usual, "halt 0").on(Asked{ID: 1, Goal: Sleep}, "").on(RequestsWaiting{}, "").shows("stopping")
}

func TestAFailedWakeIsProvenGoneBeforeAnotherAndASweepRetriesTheProof(t *testing.T) {
	waking(t).on(failed(1, Exited), "halt 1").
		on(doubted(1), "refuse stop-unproven 5s; timer 1s").mayRetire(false).
		on(RequestsWaiting{}, "").
		on(Asked{ID: 1, Goal: Wake}, "halt 1").
		on(doubted(1), "answer 1 stop-unproven; timer 1s").
		on(Timer{Of: 1}, "halt 1").
		on(Timer{Of: 1}, "").
		on(proven(1), "hold; launch 2 a")
}

func TestAFenceClosesAdmissionFirstAndCollectsEvidenceSecond(t *testing.T) {
	for _, s := range []*script{
		waking(t).on(fencedAt(fence), "refuse fenced 5s; halt 1").on(Ready{1}, ""),
		awake(t).on(fencedAt(fence), "refuse fenced 5s; timer 1s; halt 1"),
		stopping(t).on(fencedAt(fence), "refuse fenced 5s"),
	} {
		s.on(prove(1, fence), "").on(proven(1), "evidence 1 emptied")
	}
}

func TestAFenceOutlastsItsCallerAFailedProofAndARestartOfTheActor(t *testing.T) {
	stopping(t).on(fencedAt(fence), "refuse fenced 5s").
		on(prove(1, fence), "").
		on(Withdrawn{1, fault.New(fault.StopUnproven, "late")}, "answer 1 stop-unproven").
		on(doubted(1), "timer 1s").
		on(Restarted{}, "refuse fenced 5s; halt 1").
		on(proven(1), "").shows("down fenced")
}

func TestACallerWhoseFenceIsReplacedOrLiftedGetsNoEvidence(t *testing.T) {
	waiting := func() *script {
		return stopping(t).on(fencedAt(fence), "refuse fenced 5s").on(prove(1, fence), "")
	}
	waiting().on(fencedAt(claim.Fence{Generation: fence.Generation}), "answer 1 stop-unproven")
	waiting().on(Replanned{usual}, "hold; answer 1 stop-unproven")
}

func TestARequestToAFencedHostIsRefusedAndWakesNothingEvenAfterTheLift(t *testing.T) {
	stopping(t).on(RequestsWaiting{}, "").
		on(fencedAt(fence), "refuse fenced 5s").
		on(proven(1), "").
		on(RequestsWaiting{}, "").
		on(Replanned{usual}, "hold").mayRetire(true)
}

func TestAStopIsUncertainUnlessItIsProven(t *testing.T) {
	for _, s := range []*script{waking(t), awake(t), stopping(t), unproven(t)} {
		if !s.host.Status().Uncertain {
			t.Errorf("a host that is %s is shown as certainly stopped", s.host.Phase())
		}
	}
	if stopping(t).on(proven(1), "").host.Status().Uncertain {
		t.Error("a proven stop is uncertain")
	}
	if Describe(untried, usual).Uncertain || !Describe(Record{}, usual).Uncertain {
		t.Error("without an actor, uncertainty does not follow the record")
	}
}
