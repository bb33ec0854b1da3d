package state

import (
	"strings"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// committed follows the phases of a move.
const committed claim.Phase = "committed"

func (l *ledger) newest() claim.Position {
	return claim.Position{Epoch: l.host(second).Attempt, Round: 1}
}

// moveTo takes the host second, awake, as far as a phase of the move "m".
func (l *ledger) moveTo(node string, phase claim.Phase) *ledger {
	l.t.Helper()
	l.do(BeginMove{Host: second, ID: "m", Node: node})
	if phase == claim.Staging {
		return l
	}
	l.do(Cut{second, "m", true})
	if phase == claim.Cutting {
		return l
	}
	l.do(Flip{second, l.evidence(second)})
	if phase == claim.Installing {
		return l
	}
	l.do(TakeEpoch{second, l.by(node), "landing on " + node})
	l.do(Install{second, "m", l.by(node), l.newest()})
	if phase == claim.Probing {
		return l
	}
	return l.do(CommitMove{second, "m", l.by(node), l.newest()})
}

func (l *ledger) moveAsleep(node string) *ledger {
	l.t.Helper()
	l.do(BeginMove{Host: second, ID: "m", Node: node}, Cut{second, "m", false})
	return l.do(Flip{second, l.evidence(second)})
}

func TestAMoveTakesItsPhasesInOrderAndTheTargetHoldsTheHostOnlyAfterTheCommit(t *testing.T) {
	l := spread(t).moveTo("n3", claim.Staging)
	source, target, landed := l.by("n1"), l.by("n3"), claim.Position{Epoch: 2, Round: 1}
	stop := claim.Stop{By: source, Fence: l.host(second).TransitionFence(), Saved: claim.Position{Epoch: 1, Round: 9}}
	steps := []Command{Cut{second, "m", true}, Flip{second, stop}, Install{second, "m", target, landed}, CommitMove{second, "m", target, landed}}
	equal(t, "target", l.host(second).Transition.(claim.Moving).To, target)

	l.refuses(fault.Stale, steps[1:]...).refuses(fault.Stale, TakeEpoch{second, target, "early"}).do(steps[0]).shows(second, "n1 east 1.1 moving")
	l.refuses(fault.Stale, steps[0], steps[2], steps[3], Flip{second, claim.Stop{By: target, Fence: stop.Fence}})
	l.do(steps[1]).shows(second, "n1 east 1.9 landing").refuses(fault.Stale, steps...)
	l.refuses(fault.Stale, TakeEpoch{second, source, "late"}, Install{second, "m", target, base}).do(TakeEpoch{second, target, "landing"})
	l.refuses(fault.Stale, Install{second, "m", source, landed}, CommitEpoch{second, target, landed, 1, ""}, steps[3])
	l.do(steps[2]).shows(second, "n1 east 1.9 landing").refuses(fault.Stale, CommitMove{second, "m", source, landed})
	l.do(steps[3]).shows(second, "n3 west 2.1").refuses(fault.Stale, steps...).refuses(fault.Stale, AbandonMove{second, "m", "late"})
}

func TestOnlyTheTargetsNewestTryIsCommitted(t *testing.T) {
	l := spread(t).moveTo("n3", claim.Probing)
	target, earlier := l.by("n3"), l.newest()
	l.do(TakeEpoch{second, target, "again"}).refuses(fault.Stale, CommitMove{second, "m", target, earlier}, CommitMove{second, "m", target, l.newest()}).
		do(Install{second, "m", target, l.newest()}, CommitMove{second, "m", target, l.newest()}).shows(second, "n3 west 3.1")
}

func TestAMoveIsCancelledBeforeTheFlipAndRolledBackAfterIt(t *testing.T) {
	for phase, owed := range map[claim.Phase][]string{
		claim.Staging: nil, claim.Cutting: nil, claim.Installing: nil, claim.Probing: {"release n3 0-2", "clear west 1-2"},
	} {
		l := spread(t).moveTo("n3", phase).do(AbandonMove{second, "m", "why"}).shows(second, "n1 east 1.1").owes(second, owed...)
		equal(t, "reason", l.host(second).GivenUp, "why")
		l.refuses(fault.Stale, CommitMove{second, "m", l.by("n3"), l.newest()}, TakeEpoch{second, l.by("n3"), "late"})
	}
}

func TestARollbackWithinARegionErasesOnlyTheTargetsEpochWhichNobodyMayThenCommit(t *testing.T) {
	l := spread(t).moveTo("n2", claim.Probing).do(AbandonMove{second, "m", "why"}).owes(second, "release n2 0-2", "clear east 2-2")
	l.cleanUp(second).refuses(fault.Stale, CommitEpoch{second, l.by("n1"), l.newest(), 1, ""})
}

func TestTheCommitListsTheCleanUpByExactEpochsSoThatTheHostMayComeBack(t *testing.T) {
	spread(t).moveTo("n2", committed).owes(second, "release n1 0-1")
	l := spread(t).moveTo("n3", committed).owes(second, "release n1 0-1", "clear east 1-1", "describe west")
	c := l.host(second)
	if erase := c.Duties[1]; l.CanDo(c, erase) || !l.CanDo(l.do(DutyDone{second, c.Duties[2]}).host(second), erase) {
		t.Error("the old epochs do not wait for just the new region's record")
	}
	l.moveTo("n1", committed).shows(second, "n1 east 3.1").
		owes(second, "release n1 0-1", "clear east 1-1", "release n3 0-2", "clear west 1-2", "describe east")
}

func TestASleeperChangesHandsWithinItsRegionAndLandsInAnother(t *testing.T) {
	spread(t).moveAsleep("n2").shows(second, "n2 east 1.1").owes(second, "release n1 0-1")
	spread(t).moveAsleep("n3").shows(second, "n1 east 1.1 landing")
}

func TestAnUploadThatWasNeverCommittedDoesNotStayInTheRegionThatItsHostLeaves(t *testing.T) {
	l := deployed(t).join("n3", "west")
	l.do(TakeEpoch{second, l.by("n1"), "cut short"}).moveAsleep("n3").shows(second, "n3 west 0.0").
		owes(second, "release n1 0-1", "clear east 1-1", "describe west")
}

func TestAMoveNeedsAPlaceThatCanTakeTheHostAndOneThatIsThereStays(t *testing.T) {
	to := func(region, node string) BeginMove { return BeginMove{second, "m", region, node} }
	spread(t).join("edge", "west", Edge).ignores(to("east", ""), to("", "n1")).
		refuses(fault.Invalid, to("", ""), to("", "edge")).refuses(fault.NotFound, to("north", ""), to("", "n9"), to("east", "n3")).
		silence("n3", "n4").refuses(fault.Unavailable, to("west", ""), to("", "n3")).
		do(to("", "n2")).ignores(to("", "n2")).refuses(fault.Conflict, BeginMove{second, "other", "", "n1"})
}

func TestAHostNeverLeavesItsRegionUnlessAnOperatorMovesIt(t *testing.T) {
	l := spread(t).lose("n2").lose("n1").refuses(fault.Unavailable, Want{second, "w"})
	if _, _, err := l.Apply(0, ledgerTime, BeginMove{second, "m", "west", ""}); err == nil || !strings.Contains(err.Error(), "cannot leave region east") {
		t.Errorf("a move out of a region with no worker gave %v", err)
	}
	l.join("n5", "east").do(BeginMove{second, "m", "west", ""}).shows(second, "n5 east 1.1 moving")
}

func TestAnOperatorsFenceStaysThroughAMoveAndAFailover(t *testing.T) {
	fence := claim.Fence{Generation: 5, Owner: "backup"}
	l := spread(t).do(RaiseFence{Host: second, Fence: fence}).moveTo("n3", committed).lose("n3").do(Want{second, "w"}).shows(second, "n4 west 2.1")
	equal(t, "fence", l.host(second).Fence, fence)
}
