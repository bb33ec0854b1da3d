package state

import (
	"strings"
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

func TestAHostIsTakenWithoutEvidenceOnlyOnceItsHoldersFenceIsVerified(t *testing.T) {
	want := Want{second, "w"}
	l := spread(t).ignores(want).silence("n1").ignores(want).refuses(fault.Stale, VerifyFence{claim.Holder{Node: "n1", Enrollment: 1}})
	old := l.by("n1")
	l.fence("n1").ignores(want).do(VerifyFence{old}).shows(second, "n1 east 1.1").do(want).shows(second, "n2 east 1.1").ignores(want)
	equal(t, "lost", l.host(second).Lost, []claim.Holder{old})
	l.shows(first, "n1 east 0.0")
}

func TestAFencedHolderCanCommitNothingMore(t *testing.T) {
	l := spread(t)
	by := l.by("n1")
	l.do(TakeEpoch{second, by, "before"}).fence("n1").
		refuses(fault.Stale, TakeEpoch{second, by, "after"}, CommitEpoch{second, by, l.newest(), 1, ""}, MarkGood{second, by, buildid.Parse("old"), 0}, Announce{By: by}, Leave{by}).
		ignores(NoteSaved{by, []Saved{{second, claim.Position{Epoch: 1, Round: 9}}}})
	l = spread(t).moveTo("n3", claim.Probing).fence("n3")
	l.refuses(fault.Stale, CommitMove{second, "m", l.by("n3"), l.newest()}, Install{second, "m", l.by("n3"), l.newest()})
}

func TestANodeThatReturnsTakesBackWhatNobodyTookAndItsOldFenceNoLongerCounts(t *testing.T) {
	l := spread(t)
	old := l.by("n1")
	l.refuses(fault.Stale, Reenroll{old}).fence("n1").refuses(fault.Stale, Reenroll{old}).do(VerifyFence{old}, Want{first, "w"}, Reenroll{old})
	if now := l.by("n1"); now == old || l.host(second).Holder != now || l.Eligible(l.node("n1")) {
		t.Fatalf("%+v came back as %+v, and the host is held by %+v", old, l.node("n1"), l.host(second).Holder)
	}
	l.refuses(fault.Stale, VerifyFence{old}, FenceNode{Node: old, Reason: ByOperator}, Reenroll{old}, TakeEpoch{second, old, "late"}).
		ignores(Want{second, "w"}).shows(first, "n2 east 0.0")
}

func TestADrainingOrLeavingHolderGivesEvidenceBeforeAnotherGetsTheHost(t *testing.T) {
	for _, going := range []Command{SetDraining{"n1", true}, Leave{spread(t).by("n1")}} {
		l := spread(t).do(going, Want{second, "w"}).shows(second, "n1 east 1.1 relocating").ignores(Want{second, "other"})
		stop := l.evidence(second)
		l.refuses(fault.Stale, HandOver{Host: second}, HandOver{second, claim.Stop{By: l.by("n2"), Fence: stop.Fence}})
		stop.Saved = claim.Position{Epoch: 1, Round: 9}
		l.do(HandOver{second, stop}).shows(second, "n2 east 1.9").owes(second, "release n1 0-1")
	}
}

func TestAHolderKeepsAHostThatHasNowhereToGo(t *testing.T) {
	l := spread(t).do(SetDraining{"n1", true}, Want{second, "w"}).silence("n2")
	l.do(HandOver{second, l.evidence(second)}).shows(second, "n1 east 1.1").refuses(fault.Unavailable, Want{second, "w2"})
}

func TestAFailoverPreemptsNothingAndADrainWaitsItsTurn(t *testing.T) {
	for kind, begun := range map[string]*ledger{"restoring": spread(t).do(BeginRestore{second, "x", base}), "swapping": spread(t).trying()} {
		begun.do(SetDraining{"n1", true}).ignores(Want{second, "w"}).lose("n1").do(Want{second, "w"}).shows(second, "n2 east 1.1 "+kind)
	}
}

func TestARelocationWhoseSourceIsLostEndsWithoutItsEvidence(t *testing.T) {
	spread(t).do(SetDraining{"n1", true}, Want{second, "w"}).lose("n1").shows(second, "n2 east 1.1").owes(second)
}

func TestASourceLostBeforeTheFlipLeavesTheHostInItsRegionAndTheTargetWithNoRights(t *testing.T) {
	for _, phase := range []claim.Phase{claim.Staging, claim.Cutting} {
		l := spread(t).moveTo("n3", phase)
		stop := claim.Stop{By: l.by("n1"), Fence: l.host(second).TransitionFence()}
		l.fence("n1").shows(second, "n1 east 1.1 moving").lose("n1").shows(second, "n2 east 1.1").owes(second).
			refuses(fault.Stale, Cut{second, "m", true}, Flip{second, stop}, TakeEpoch{second, l.by("n3"), "e"})
		if c := l.host(second); !strings.Contains(c.GivenUp, "source, n1") || len(c.Lost) != 1 {
			t.Errorf("the claim does not say what happened: %+v", c)
		}
	}
}

func TestALandingGoesOnWithoutItsSourceAndItsRollbackFindsAnotherHolder(t *testing.T) {
	landing := func() *ledger {
		return spread(t).moveTo("n3", claim.Probing).lose("n1").ignores(Want{second, "w"}).shows(second, "n1 east 1.1 landing")
	}
	l := landing()
	l.do(CommitMove{second, "m", l.by("n3"), l.newest()}).shows(second, "n3 west 2.1").owes(second, "clear east 1-1", "describe west")
	landing().do(AbandonMove{second, "m", "why"}).shows(second, "n2 east 1.1")
	landing().lose("n3").shows(second, "n2 east 1.1")
}

func TestATargetLostBeforeTheCommitCancelsTheMoveOrRollsItBack(t *testing.T) {
	for phase, owed := range map[claim.Phase][]string{claim.Staging: nil, claim.Cutting: nil, claim.Installing: nil, claim.Probing: {"clear west 1-2"}} {
		l := spread(t).moveTo("n3", phase).lose("n3").shows(second, "n1 east 1.1").owes(second, owed...)
		if why := l.host(second).GivenUp; !strings.Contains(why, "target, n3") {
			t.Errorf("%s: the reason is %q", phase, why)
		}
	}
}

func TestATargetLostAfterTheCommitIsReplacedInItsOwnRegionWithEveryDutyKept(t *testing.T) {
	spread(t).moveTo("n3", committed).lose("n3").do(Want{second, "w"}).shows(second, "n4 west 2.1").
		owes(second, "release n1 0-1", "clear east 1-1", "describe west")
}

func TestAConversionIsOneCommandThatNeitherARepeatNorAnotherFenceChanges(t *testing.T) {
	l := spread(t).moveTo("n3", claim.Cutting)
	version, source := l.host(second).Version, l.by("n1")
	l.lose("n4").lose("n1").ignores(VerifyFence{source}, FenceNode{Node: source, Reason: Silent})
	equal(t, "version", l.host(second).Version, version+1)
}

func TestAnInterruptedHostWithNoReplacementWaitsInTheStateForWhoeverLeads(t *testing.T) {
	l := spread(t).moveTo("n3", claim.Cutting).lose("n2").lose("n1").shows(second, "n1 east 1.1")
	if c := l.host(second); !l.Wanting(c) || l.Placeable(c) {
		t.Errorf("wanting %t, placeable %t", l.Wanting(c), l.Placeable(c))
	}
	l.join("n5", "east").do(Want{second, "w"}).shows(second, "n5 east 1.1")
}

func TestACommandThatWouldLeaveAMalformedClaimIsRefused(t *testing.T) {
	bad := recordOf(imported, "east", 1)
	bad.Source = base
	deployed(t).refuses(fault.Internal, Adopt{bad}).refuses(fault.NotFound, SetStopped{imported, true})
}
