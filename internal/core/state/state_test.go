package state

// The property over random commands lives beside the codec, which it needs.

import (
	"reflect"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/rollout"
)

func TestOnlyTheTryingHostStartsABuildUntilItHasPassed(t *testing.T) {
	deployed(t).do(deploy("r2", "new", first)).starts(first, "new").starts(second, "old").
		do(endSwap(first, "r2", rollout.Passed)).starts(first, "new").starts(second, "new")
}

func TestABuildThatFailsItsTrialIsWithdrawn(t *testing.T) {
	deployed(t).do(deploy("r2", "new", first), endSwap(first, "r2", rollout.Broke)).starts(first, "old").
		refuses(fault.Stale, BeginSwap{second, "r2"}, FinishRollout{notes, "r2", rollout.Trying})
	enrolled(t).do(deploy("r1", "new", first), CompleteCreate{first}, endSwap(first, "r1", rollout.Broke)).starts(first, "").
		refuses(fault.Conflict, CreateHost{Host: second, App: notes})
}

func TestABuildIsNotPromotedWhileItsTrialIsUnderWay(t *testing.T) {
	deployed(t).do(deploy("r2", "new", first)).
		refuses(fault.Conflict, FinishRollout{notes, "r2", rollout.Trying}).starts(second, "old")
}

func TestADeployWaitsForTheOneBeforeAndForItsLeftoverSwaps(t *testing.T) {
	next := deploy("r3", "newer", HostRef{})
	deployed(t).do(deploy("r2", "new", first)).refuses(fault.Conflict, next).
		do(BeginSwap{second, "r2"}, endSwap(first, "r2", rollout.Broke)).refuses(fault.Conflict, next).
		do(endSwap(second, "r2", rollout.Passed)).starts(second, "old").do(next)
}

func TestADeployCannotTakeAnotherAppsHost(t *testing.T) {
	other := Deploy{ID: "r2", Build: Build{ID: "x", Config: config.Config{Name: "default/other"}}, First: first}
	l := deployed(t).refuses(fault.Taken, other)
	if _, kept := l.Build("x"); kept {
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
			RaiseFence{Host: second, Fence: claim.Fence{Generation: 1}}, MarkGood{second, old.Holder, "old"})
	if c := l.host(reborn); c.Serial <= old.Serial || c.Version != 1 {
		t.Errorf("%+v follows %+v", c, old)
	}
}

func TestAnAppIsDeletedWithItsBuildsOnlyOnceItHasNoHosts(t *testing.T) {
	l := deployed(t).remove(first).refuses(fault.Conflict, DeleteApp{notes}).remove(second).do(DeleteApp{notes})
	if _, kept := l.Build("old"); kept {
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
