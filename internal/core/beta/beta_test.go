package beta

import (
	"testing"
	"time"
)

func minute(n int) time.Time { return time.Unix(1_700_000_000, 0).Add(time.Duration(n) * time.Minute) }

func started(plan Plan) Beta {
	return Beta{Phase: Running, Plan: plan, Hosts: []Host{{Incarnation: "a", Stage: AwaitingEmpty, Operation: 1}, {Incarnation: "b", Stage: AwaitingEmpty, Operation: 2}}}
}

func (b Beta) reaches(host string, stage Stage, at int) Beta {
	h, _ := b.Member(host)
	h.Stage = stage
	return b.With(h, minute(at))
}

func TestTheSoakCountsOnlyWhileAllHostsServeAndNothingIsPaused(t *testing.T) {
	b := started(Plan{Soak: time.Hour})
	check := func(at, want int, wantUnderWay bool) {
		t.Helper()
		if left, underWay := b.Soaking(minute(at)); left != time.Duration(want)*time.Minute || underWay != wantUnderWay {
			t.Errorf("at minute %d, %s is left (under way: %t), want %d minutes", at, left, underWay, want)
		}
	}
	b = b.reaches("a", Serving, 0)
	check(5, 0, false)
	b = b.Pause(true, minute(5)).reaches("b", Serving, 6)
	check(7, 0, false)
	b = b.Pause(false, minute(10))
	check(10, 60, true)
	b = b.Pause(true, minute(30)).Pause(true, minute(40))
	check(500, 0, false)
	b = b.Pause(false, minute(100)).Pause(false, minute(105))
	check(110, 30, true)
	b = b.Pause(true, minute(120)).Pause(false, minute(200)).reaches("a", Left, 205)
	check(205, 15, true)
	b = b.Pause(true, minute(900)).Pause(false, minute(901))
	check(901, 0, true)
}

func TestThePhaseAndThePlanFollowTheHosts(t *testing.T) {
	bare, tested := started(Plan{}).reaches("a", Serving, 0), started(Plan{Test: "true"}).reaches("a", Serving, 0).reaches("b", Serving, 0)
	for name, test := range map[string]struct {
		beta  Beta
		phase Phase
		plan  string
	}{
		"one host is to come":     {bare, Running, "absent"},
		"all serve":               {bare.reaches("b", Serving, 1), Ready, "absent"},
		"the other has left":      {bare.reaches("b", Left, 1), Ready, "absent"},
		"all have left":           {bare.reaches("b", Left, 1).reaches("a", Left, 2), Failed, "failed"},
		"all serve in a pause":    {bare.Pause(true, minute(1)).reaches("b", Serving, 1), Running, "paused"},
		"the test is to come":     {tested, Running, "active"},
		"the test has passed":     {tested.End(Ready), Ready, "passed"},
		"a failure after the end": {tested.End(Promoted).Fail("a", "exited", ""), Promoted, "passed"},
	} {
		if test.beta.Phase != test.phase || test.beta.PlanState() != test.plan {
			t.Errorf("%s: it is %s, with a plan that is %s", name, test.beta.Phase, test.beta.PlanState())
		}
	}
}

func TestABetaWantsOnlyTheSwapThatItPointsAtUntilThatIsOver(t *testing.T) {
	b := started(Plan{})
	for stage, want := range map[Stage]bool{AwaitingEmpty: true, Restarting: true, AwaitingHealth: true, Serving: false, Left: false} {
		if at := b.reaches("a", stage, 0); at.Wants("a", 1) != want || at.Wants("a", 2) || at.End(Cancelled).Wants("a", 1) {
			t.Errorf("wrong at the stage %s", stage)
		}
	}
	if b.Hosts[0].Stage != AwaitingEmpty {
		t.Error("a change reached the beta that it was made from")
	}
}
