package state

// The property over random commands lives beside the codec, which it needs and
// which only the cluster package may import.

import (
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/rollout"
)

const notes = "default/notes"

var (
	first  = HostRef{"a.test", "life-a"}
	second = HostRef{"b.test", "life-b"}
)

// ledger applies commands in turn.
type ledger struct {
	*State
	t *testing.T
}

func deploy(id, build string, first HostRef) Deploy {
	return Deploy{ID: id, Build: Build{ID: build, Config: config.Config{Name: notes}}, First: first}
}

func endSwap(host HostRef, id string, outcome rollout.Outcome) EndSwap {
	return EndSwap{Host: host, Rollout: id, Result: rollout.Result{Outcome: outcome}}
}

func enrolled(t *testing.T) *ledger {
	return (&ledger{&State{}, t}).do(Found{"cluster"}, Enroll{"n1", "folder", "east"})
}

// deployed has two hosts on the build "old".
func deployed(t *testing.T) *ledger {
	return enrolled(t).do(deploy("r1", "old", first), endSwap(first, "r1", rollout.Passed),
		FinishRollout{notes, "r1", rollout.Swapping}, CreateHost{Host: second, App: notes, Key: "key"})
}

func (l *ledger) do(cmds ...Command) *ledger {
	l.t.Helper()
	return l.refuses("", cmds...)
}

func (l *ledger) refuses(want fault.Code, cmds ...Command) *ledger {
	l.t.Helper()
	for _, cmd := range cmds {
		next, _, err := l.Apply(l.Meta().Index+1, time.Unix(1_700_000_000, 0), cmd)
		if fault.CodeOf(err) != want {
			l.t.Fatalf("%T%+[1]v gave %q (%v), want %q", cmd, fault.CodeOf(err), err, want)
		}
		l.State = next
	}
	return l
}

func (l *ledger) host(ref HostRef) *claim.Claim {
	l.t.Helper()
	c, err := l.Find(ref)
	if err != nil {
		l.t.Fatal(err)
	}
	return c
}

func (l *ledger) starts(ref HostRef, want string) *ledger {
	l.t.Helper()
	got := ""
	if build, ok := l.Installed(l.host(ref)); ok {
		got = build.ID
	}
	if got != want {
		l.t.Fatalf("%s would start %q, want %q", ref.Name, got, want)
	}
	return l
}

// evidence asks a lifecycle, which alone can make it.
func (l *ledger) evidence(ref HostRef) lifecycle.Evidence {
	c := l.host(ref)
	plan := lifecycle.Plan{Holder: c.Holder, Bar: lifecycle.Deleting, Fence: c.TransitionFence()}
	life, _ := lifecycle.Resume(c.Name, c.Incarnation, lifecycle.Record{Proof: lifecycle.NeverLaunched}, plan, time.Time{})
	_, effects := life.Step(lifecycle.Asked{Goal: lifecycle.Prove, Fence: plan.Fence}, time.Time{})
	return effects[0].(lifecycle.Answer).Evidence
}

func (l *ledger) remove(ref HostRef) *ledger {
	l.t.Helper()
	l.do(BeginDelete{Host: ref, ID: "d"})
	return l.do(ParkWith(ref.Name, l.evidence(ref)), DutyDone{ref, "d", "n1"})
}

func TestOnlyTheTryingHostStartsABuildUntilItHasPassed(t *testing.T) {
	deployed(t).do(deploy("r2", "new", first)).starts(first, "new").starts(second, "old").
		do(endSwap(first, "r2", rollout.Passed)).starts(first, "new").starts(second, "new")
}

func TestABuildThatFailsItsTrialIsWithdrawn(t *testing.T) {
	deployed(t).do(deploy("r2", "new", first), endSwap(first, "r2", rollout.Broke)).starts(first, "old").
		refuses(fault.Stale, BeginSwap{second, "r2"}, FinishRollout{notes, "r2", rollout.Trying})
	enrolled(t).do(deploy("r1", "new", first), endSwap(first, "r1", rollout.Broke)).starts(first, "").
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
	l.do(Enroll{"n2", "folder-2", "west"}, CreateHost{Host: ref, App: notes, Region: "west"})
	if node, _ := l.Node("n2"); l.host(ref).Holder != node.Holder() {
		t.Errorf("the holder is %+v", l.host(ref).Holder)
	}
}

func TestANameStaysTakenUntilItsDeleteHasEvidenceAndIsCleanedUp(t *testing.T) {
	again := CreateHost{Host: HostRef{second.Name, "life-2"}, App: notes}
	l := deployed(t).do(BeginDelete{Host: first, ID: "d"}, BeginDelete{Host: second, ID: "d"}).refuses(fault.Taken, again)
	l.refuses(fault.Stale, DutyDone{second, "d", "n1"}, ParkWith(second.Name, lifecycle.Evidence{}), ParkWith(second.Name, l.evidence(first)))
	l.do(ParkWith(second.Name, l.evidence(second))).refuses(fault.Taken, again).do(DutyDone{second, "d", "n1"}, again)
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
	l.refuses(fault.Conflict, Found{"other"}).refuses(fault.Taken, Enroll{"n1", "other", "east"}).do(Enroll{"n1", "folder", "east"})
	if after, _ := l.Node("n1"); after != before || after.Enrollment == 0 {
		t.Errorf("%+v became %+v", before, after)
	}
}

func TestANewTokenRevokesOnlyItsNamesake(t *testing.T) {
	l := enrolled(t).do(SetToken{Token{"admin", "1"}}, SetToken{Token{"ci", "2"}}, SetToken{Token{"admin", "3"}})
	for hash, want := range map[string]bool{"1": false, "2": true, "3": true} {
		if _, valid := l.Token(hash); valid != want {
			t.Errorf("token %s: valid is %t", hash, valid)
		}
	}
}
