package state

import (
	"slices"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/rollout"
)

func TestAStepOfAnotherTransitionOrOfAnEarlierOneChangesNothingAndSaysSo(t *testing.T) {
	l := spread(t).moveTo("n2", claim.Cutting)
	old := l.evidence(second)
	l.refuses(fault.Stale, Cut{second, "other", true}, AbandonMove{second, "other", "why"}, HandOver{second, old}, Park{second, old})
	// Even under the same id, the evidence is for a fence of an earlier version.
	l.do(AbandonMove{second, "m", "why"}).moveTo("n2", claim.Cutting).refuses(fault.Stale, Flip{second, old}).shows(second, "n1 east 1.1 moving")
}

func TestACreateCommitsItsIntentAndItsNodeOnceAndThenCompletes(t *testing.T) {
	create := CreateHost{Host: imported, App: notes, Key: "once"}
	l := deployed(t).do(create).shows(imported, "n1 east 0.0 creating")
	l.join("n2", "east").ignores(create, CreateHost{Host: imported, App: notes}).refuses(fault.Conflict, BeginDelete{Host: imported, ID: "d"})
	l.do(CompleteCreate{imported}).shows(imported, "n1 east 0.0").refuses(fault.Stale, CompleteCreate{imported}, CancelCreate{imported})
}

func TestACreateIsRefusedOnceItsAppIsDeletedAndHoldsTheAppUntilThen(t *testing.T) {
	create := CreateHost{Host: imported, App: notes}
	deployed(t).remove(first).remove(second).do(create).refuses(fault.Conflict, DeleteApp{notes}).
		do(CancelCreate{imported}, DeleteApp{notes}).refuses(fault.NotFound, create)
}

func TestACancelledCreateFreesItsNameAndLeavesTheCleanUpOfALateRecord(t *testing.T) {
	deployed(t).do(CreateHost{Host: imported, App: notes}, SetStopped{imported, true}, CancelCreate{imported}).
		leaves(Remains{Host: imported, App: notes, Region: "east", Deleted: true, Purged: true, Until: ledgerTime.Add(lateWrites)}).
		do(CreateHost{Host: HostRef{imported.Name, "life-2"}, App: notes}).refuses(fault.Stale, CompleteCreate{imported})
}

func TestACreateWhoseNodeIsLostGoesOnWithAnother(t *testing.T) {
	spread(t).do(CreateHost{Host: imported, App: notes, Node: "n1"}).lose("n1").
		do(Want{imported, "w"}).shows(imported, "n2 east 0.0 creating").do(CompleteCreate{imported})
}

func TestADeploysNewHostTriesTheBuildOnlyOnceItIsCreated(t *testing.T) {
	finish := FinishRollout{notes, "r2", rollout.Trying}
	deployed(t).do(deploy("r2", "new", imported)).refuses(fault.Stale, finish).starts(imported, "new").
		do(CompleteCreate{imported}).begins(imported).shows(imported, "n1 east 0.0 swapping").starts(imported, "new")
}

func TestAChangeThatMustOutliveTheClusterCallsForANewRecord(t *testing.T) {
	for _, cmd := range []Command{
		SetStopped{second, true}, RaiseFence{Host: second, Fence: claim.Fence{Generation: 1}},
		SetEnv{App: notes, Host: second, Set: []claim.Variable{{Name: "A"}}},
	} {
		l := deployed(t).woken(second).owes(second).do(cmd).owes(second, "describe east")
		// A record that was written before the next change does not do for that one.
		earlier := l.host(second).Duties[0]
		l.do(SetEnv{App: notes, Host: second, Set: []claim.Variable{{Name: "B"}}}).ignores(DutyDone{second, earlier}).cleanUp(second).owes(second)
	}
}

func TestADeleteIsNotStalledByARecordThatChangesMeanwhile(t *testing.T) {
	l := deployed(t).do(SetStopped{second, true}, BeginDelete{Host: second, ID: "d"}).owes(second)
	stop := l.evidence(second)
	l.refuses(fault.Conflict, SetEnv{App: notes, Host: second, Set: []claim.Variable{{Name: "A"}}}).do(Park{second, stop}).owes(second, "discard n1")
}

func TestParkingListsEveryNodeAndRegionThatTheHostTouched(t *testing.T) {
	moved := func() *ledger { return spread(t).moveTo("n3", committed) }
	moved().parked(second, false).owes(second, "clear east 1-1", "discard n1", "discard n3")
	l := moved().parked(second, true).owes(second, "clear east 1-1", "discard n1", "discard n3", "erase west")
	c := l.host(second)
	equal(t, "regions", c.Regions(), []string{"west", "east"})
	for _, duty := range c.Duties {
		if c.Due(duty) == (duty.Kind == claim.Erase) {
			t.Errorf("while nodes still tidy, %+v is due: %t", duty, c.Due(duty))
		}
		l.refuses(fault.Taken, CreateHost{Host: HostRef{second.Name, "life-2"}, App: notes}).do(DutyDone{second, duty})
	}
	l.do(CreateHost{Host: HostRef{second.Name, "life-2"}, App: notes})
}

func TestANodesDutyEndsWithItsVerifiedFenceAndNoSooner(t *testing.T) {
	l := spread(t).parked(second, false).silence("n1").fence("n1").owes(second, "discard n1")
	if c := l.host(second); l.CanDo(c, c.Duties[0]) {
		t.Error("a node that is down can do its duty")
	}
	l.do(VerifyFence{l.by("n1")}).refuses(fault.NotFound, SetStopped{second, true})
}

func TestADeleteNeedsNoEvidenceOnlyFromAHolderWhoseFenceIsVerified(t *testing.T) {
	l := spread(t).do(BeginDelete{Host: second, ID: "d", Purge: true}).fence("n1")
	park := Park{second, claim.Stop{Fence: l.host(second).TransitionFence()}}
	l.refuses(fault.Stale, park).do(VerifyFence{l.by("n1")}).ignores(Want{second, "w"}).
		refuses(fault.Stale, Park{Host: second}).do(park).owes(second, "erase east")
}

func adopt(findings ...Finding) Adopt { return Adopt{new(State).RecoverClaim(findings)} }

func TestAdoptGivesARecordAClaimAndNotesEveryNodeAndRegionWithItsData(t *testing.T) {
	record := recordOf(imported, "east", 1)
	record.CreateKey = "key"
	cmd := adopt(Finding{Region: "east", Record: record, Live: 1, Last: 1}, Finding{Region: "west", Live: 2, Last: 2}, Finding{Region: "gone", Last: 1})
	l := spread(t).join("edge", "east", Edge).do(cmd).shows(imported, " west 2.1").owes(imported, "clear east 1-1", "describe west")
	c := l.host(imported)
	equal(t, "visited", c.Visited, []string{"n1", "n2", "n3", "n4"})
	if c.Serial != l.Meta().Serial || c.CreateKey != "" {
		t.Errorf("it has the serial or the key of another: %+v", c)
	}
	l.do(Want{imported, "w"}).shows(imported, "n3 west 2.1").ignores(cmd)
}

func TestAdoptRefusesANameOfAnotherLifeADeletedHostAndAnUnknownAppOrRegion(t *testing.T) {
	of := func(ref HostRef, region, app string) Adopt {
		record := recordOf(ref, region, 1)
		record.App = app
		return adopt(Finding{Region: region, Record: record})
	}
	l := deployed(t).refuses(fault.Taken, of(HostRef{second.Name, "orphan"}, "east", notes)).
		remove(second).refuses(fault.Conflict, of(second, "east", notes)).
		refuses(fault.NotFound, of(imported, "west", notes), of(imported, "east", "default/other")).refuses(fault.Invalid, Adopt{})
	if claims := slices.Collect(l.Claims("")); len(claims) != 1 {
		t.Errorf("%d claims", len(claims))
	}
}
