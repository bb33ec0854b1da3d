package state

import (
	"testing"
	"time"

	"torpor/internal/core/beta"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
)

// inBeta has the host second pass the build "new" in the beta "b".
func (l *ledger) inBeta() *ledger {
	l.t.Helper()
	return l.do(startBeta("b", "new", second)).starts(second, l.host(second).Good.String()).tries(second)
}

var (
	failBeta    = JudgeBeta{App: notes, Beta: "b", Reason: "test-failed"}
	promoteBeta = PromoteBeta{notes, "b", "promotion"}
)

func cancelBeta(way claim.Way) CancelBeta { return CancelBeta{notes, "b", way} }

func TestABetaIsPromotedOnlyAfterItsSoak(t *testing.T) {
	start, passed := startBeta("b", "new", second), JudgeBeta{App: notes, Beta: "b"}
	start.Plan.Soak = time.Hour
	l := serving(t).do(start).ignores(start).refuses(fault.Stale, passed).tries(second).starts(first, "old").
		refuses(fault.Stale, passed).refuses(fault.Conflict, promoteBeta)
	l.State, _, _ = l.Apply(l.Meta().Index+1, ledgerTime.Add(time.Hour), passed)
	l.betaIs(beta.Ready).do(PauseBeta{notes, "b", true}).refuses(fault.Conflict, promoteBeta).do(PauseBeta{notes, "b", false}, promoteBeta).
		ignores(promoteBeta).betaIs(beta.Promoted).refuses(fault.Conflict, cancelBeta(claim.KeepData)).
		plans(second).ends(second, queue.Done, "").starts(first, "new").starts(second, "new")
}

func TestABetaThatCannotWorkIsRefused(t *testing.T) {
	serving(t).refuses(fault.Invalid, startBeta("b", "new"), startBeta("b", "new", second, second)).
		refuses(fault.NotFound, startBeta("b", "new", imported), promoteBeta).refuses(fault.Conflict, startBeta("b", "old", second)).
		inBeta().refuses(fault.Conflict, startBeta("b2", "newer", first)).refuses(fault.Stale, CancelBeta{notes, "other", claim.KeepData}).
		refuses(fault.Invalid, cancelBeta("any")).promoted("r2", "later").finish().refuses(fault.Conflict, promoteBeta).
		do(stopSecond).refuses(fault.Conflict, startBeta("b2", "newer", second))
}

func TestACancelSetsDataAsideOnlyIfAskedToOrNoClientReachedIt(t *testing.T) {
	for way, want := range map[claim.Way]struct{ build, shows string }{
		claim.IfUnchanged: {"new", "n1 east 1.1"}, claim.KeepData: {"old", "n1 east 1.1"}, claim.WithData: {"old", "n1 east 1.1 restoring"},
	} {
		serving(t).inBeta().do(cancelBeta(way)).starts(second, "new").reverts(second, way).starts(second, want.build).shows(second, want.shows)
	}
	begun := func() *ledger {
		return serving(t).do(startBeta("b", "new", second)).empty(second).do(Advance{}).begins(second)
	}
	begun().do(cancelBeta(claim.IfUnchanged)).shows(second, "n1 east 1.1 restoring").starts(second, "old")
	begun().admits(second).do(cancelBeta(claim.IfUnchanged)).reverts(second, claim.WithData).shows(second, "n1 east 1.1").starts(second, "new").
		reverts(second, claim.IfUnchanged).do(cancelBeta(claim.KeepData)).reverts(second, claim.KeepData).starts(second, "old")
}

func TestACancelSparesHostsThatHaveTheBuildFromARollout(t *testing.T) {
	l := serving(t).promoted("r2", "new").swaps(second).finish().promoted("r3", "newer").finish().
		refuses(fault.Conflict, startBeta("b", "new", second)).do(startBeta("b", "new", first)).tries(first).do(cancelBeta(claim.WithData))
	equal(t, "the ways back", []claim.Way{l.host(first).Return, l.host(second).Return}, []claim.Way{claim.WithData, ""})
}

func TestTheAppsBuildDoesNotStartOnTheDataOfABeta(t *testing.T) {
	// The app's build is then newer than the beta's by their first deploys.
	secondTry := func() *ledger {
		return serving(t).do(startBeta("b0", "new", second), CancelBeta{notes, "b0", claim.KeepData}).promoted("r2", "fix").swaps(second).finish().inBeta()
	}
	secondTry().do(failBeta).starts(second, "new").
		do(deploy("r3", "fix", HostRef{})).plans(first).ends(first, queue.Done, "").starts(second, "new")
	secondTry().do(promoteBeta).starts(second, "new")
	serving(t).inBeta().do(failBeta, deploy("r2", "old", HostRef{})).plans(first).ends(first, queue.Done, "").finish().starts(second, "new").
		promoted("r3", "newer").starts(second, "newer")
}

func TestAPromotionTakesNoHostBackFromALaterDeploy(t *testing.T) {
	serving(t).inBeta().do(deploy("r2", "later", HostRef{})).plans(first).begins(first).admits(first).passes(first).
		ends(first, queue.Failed, "node-error").finish().do(promoteBeta).plans(second).ends(second, queue.Done, "").starts(first, "later")
}

func TestAHoldDoesNotLetAWithdrawnBuildPass(t *testing.T) {
	l := serving(t).inBeta().do(cancelBeta(claim.IfUnchanged)).reverts(second, claim.IfUnchanged).do(HoldHost{second, claim.Once})
	l.refuses(fault.Stale, l.beginning(second)).do(ReleaseHost{Host: second}).starts(second, "new")
}

func TestAReleasedHostTakesThePlaceOfACanaryThatIsStillHeld(t *testing.T) {
	serving(t).do(HoldHost{first, claim.EveryRollout}, HoldHost{second, claim.EveryRollout}, deploy("r2", "new", HostRef{})).
		plans(first).do(ReleaseHost{Host: second}).swaps(second).queues(first, "held!").starts(first, "old")
}

func TestABuildIsNotPromotedUntriedBecauseItsCanaryWasJustHeld(t *testing.T) {
	serving(t).do(deploy("r2", "new", HostRef{}), PlanRollout{App: notes, Rollout: "r2", Canary: first}, HoldHost{first, claim.Once}).
		refuses(fault.Stale, FinishRollout{notes, "r2", "trying"}).starts(second, "old")
}

func TestABuildThatFailsInABetaIsBookedAndItsHostHeld(t *testing.T) {
	l := serving(t).do(startBeta("b", "new", second, first)).empty(second).do(Advance{}).begins(second).admits(second).fails(second, claim.Finding{}).
		betaIs(beta.Failed).queues(first, "void").starts(second, "new").refuses(fault.Conflict, startBeta("b2", "new", second))
	equal(t, "held down", l.Start(l.host(second), true).Withheld, true)
}

func TestABetaFailsOnceItsLastHostIsDeleted(t *testing.T) {
	serving(t).inBeta().remove(second).betaIs(beta.Failed).refuses(fault.Stale, promoteBeta).do(cancelBeta(claim.IfUnchanged))
}

func TestABetaFailsOnceTheRegionOfItsLastHostIsAbandoned(t *testing.T) {
	l := serving(t).join("n3", "west").moveTo("n3", "").inBeta()
	l.silence("n3").do(RemoveRegion{"west", true}).betaIs(beta.Failed)
}
