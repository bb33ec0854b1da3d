package state

// The property over random commands lives beside the codec, which it needs.

import (
	"reflect"
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
)

func TestOnlyTheTryingHostStartsABuildUntilItHasPassed(t *testing.T) {
	l := deployed(t).do(deploy("r2", "new", first)).plans(first).starts(first, "new").starts(second, "old").
		begins(first).admits(first).starts(second, "old").passes(first).ends(first, queue.Done, "").starts(first, "new").starts(second, "new")
	if r := l.app().Rollout; !r.Promoted() || !r.Active() || r.Swapped != 1 {
		t.Errorf("after a pass: %+v", r)
	}
}

func TestABuildThatFailsItsTrialIsWithdrawn(t *testing.T) {
	l := deployed(t).do(deploy("r2", "new", first)).plans(first).begins(first).fails(first, claim.Finding{}).starts(first, "old").
		refuses(fault.Stale, PlanRollout{App: notes, Rollout: "r2", Canary: second}, FinishRollout{notes, "r2", rollout.Trying})
	if r := l.app().Rollout; r.Promoted() || r.Active() || r.FailedOn != first.Name || r.Reason != "exited" || r.Message != "status 1" {
		t.Errorf("after a failure: %+v", r)
	}
	l = enrolled(t).do(deploy("r1", "new", first), CompleteCreate{first}).begins(first).fails(first, claim.Finding{}).
		refuses(fault.Conflict, CreateHost{Host: second, App: notes})
	equal(t, "withheld", l.Start(l.host(first), true).Withheld, true)
}

func TestABuildIsNotPromotedWhileItsTrialIsUnderWay(t *testing.T) {
	deployed(t).do(deploy("r2", "new", first)).plans(first).
		refuses(fault.Stale, FinishRollout{notes, "r2", rollout.Trying}).starts(second, "old")
}

func TestABuildThatNoHostCouldTryStillGoesThroughSwapping(t *testing.T) {
	l := deployed(t).do(deploy("r2", "new", HostRef{}))
	equal(t, "phases", []rollout.Phase{l.finish().app().Rollout.Phase, l.finish().app().Rollout.Phase}, []rollout.Phase{rollout.Swapping, rollout.Done})
}

func TestADeployWaitsForTheOneBeforeAndLeavesALeftoverTrialItsBuild(t *testing.T) {
	next := deploy("r3", "newer", HostRef{})
	deployed(t).ran(second).do(deploy("r2", "new", first)).refuses(fault.Conflict, next).swaps(first).refuses(fault.Conflict, next).
		begins(second).finish().do(next).plans(second).starts(second, "new").admits(second).starts(second, "newer")
}

func TestADeployCannotTakeAnotherAppsHost(t *testing.T) {
	other := Deploy{ID: "r2", Build: Build{ID: buildid.Parse("x"), Config: config.Config{Name: "default/other"}}, First: first}
	l := deployed(t).refuses(fault.Taken, other)
	if _, kept := l.Build(buildid.Parse("x")); kept {
		t.Error("the refused deploy left its build")
	}
}

func TestACreateWithTheSameKeyReturnsTheSameHost(t *testing.T) {
	retry := HostRef{second.Name, "retry"}
	deployed(t).do(CreateHost{Host: retry, App: notes, Key: "key"}).
		refuses(fault.Taken, CreateHost{Host: retry, App: notes}).
		refuses(fault.Conflict, CreateHost{Host: HostRef{"c.test", "life-c"}, App: notes, Key: "key"}).
		starts(second, "old")
}

func TestACreateNeedsItsAppAndANodeThatFits(t *testing.T) {
	ref := HostRef{"c.test", "life-c"}
	l := deployed(t).refuses(fault.NotFound, CreateHost{Host: ref, App: "default/other"},
		CreateHost{Host: ref, App: notes, Node: "n2"}, CreateHost{Host: ref, App: notes, Region: "west"})
	l.join("n2", "west").do(CreateHost{Host: ref, App: notes, Region: "west"})
	if node, _ := l.Node("n2"); l.host(ref).Holder != node.Holder() {
		t.Errorf("the holder is %+v", l.host(ref).Holder)
	}
}

func TestANameStaysTakenUntilItsDeleteHasEvidenceAndIsCleanedUp(t *testing.T) {
	again := CreateHost{Host: HostRef{second.Name, "life-2"}, App: notes}
	l := deployed(t).do(BeginDelete{Host: first, ID: "d1"}, BeginDelete{Host: second, ID: "d2"}).refuses(fault.Taken, again)
	l.ignores(DutyDone{second, claim.Duty{Kind: claim.Discard, Node: "n1"}}).
		refuses(fault.Stale, Park{Host: second}, Park{second, l.evidence(first)})
	l.do(Park{second, l.evidence(second)}).refuses(fault.Taken, again).cleanUp(second).do(again)
}

func TestLateCommandsCannotReachARecreatedHost(t *testing.T) {
	l, reborn := deployed(t), HostRef{second.Name, "life-2"}
	old := l.host(second)
	l.remove(second).do(CreateHost{Host: reborn, App: notes, Key: "key"}).
		refuses(fault.Stale, BeginDelete{Host: second, ID: "d"}, SetStopped{second, true},
			RaiseFence{Host: second, Fence: claim.Fence{Generation: 1}}, MarkGood{second, old.Holder, buildid.Parse("old"), 0})
	if c := l.host(reborn); c.Serial <= old.Serial || c.Version != 1 {
		t.Errorf("%+v follows %+v", c, old)
	}
}

func TestAnAppIsDeletedWithItsBuildsOnlyOnceItHasNoHosts(t *testing.T) {
	l := deployed(t).remove(first).refuses(fault.Conflict, DeleteApp{notes}).remove(second).do(DeleteApp{notes})
	if _, kept := l.Build(buildid.Parse("old")); kept {
		t.Error("the build is kept")
	}
}

func TestAClusterAndItsNodesKeepTheirIdentities(t *testing.T) {
	l := enrolled(t)
	before, _ := l.Node("n1")
	l.refuses(fault.Conflict, Found{"other"}).refuses(fault.Taken, Enroll{Name: "n1", ID: "other", Region: "east"}).do(enroll("n1", "east"))
	if after, _ := l.Node("n1"); !reflect.DeepEqual(after, before) || after.Enrollment == 0 {
		t.Errorf("%+v became %+v", before, after)
	}
}

func TestANodesNewTokenRevokesOnlyItsOldOne(t *testing.T) {
	l := enrolled(t).do(AddToken{Token{Hash: "1", Node: "n1"}}, AddToken{Token{Hash: "2"}}, AddToken{Token{Hash: "4", Node: "n2"}}, AddToken{Token{Hash: "3", Node: "n1"}})
	for hash, want := range map[string]bool{"1": false, "2": true, "3": true, "4": true} {
		if _, valid := l.Token(hash); valid != want {
			t.Errorf("token %s: valid is %t", hash, valid)
		}
	}
}
