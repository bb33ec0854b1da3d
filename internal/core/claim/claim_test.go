package claim

import (
	"reflect"
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/fault"
)

var (
	holder  = Holder{Node: "n1", Enrollment: 3}
	serving = Claim{
		Identity:  Identity{Name: "notes.test", Incarnation: "life-1", App: "default/notes"},
		Placement: Placement{Region: "east", Holder: holder},
		Version:   4,
	}
)

func must(c Claim, err error) Claim {
	if err != nil {
		panic(err)
	}
	return c
}

func fencedAt(f Fence) Claim {
	c := serving
	c.Fence = f
	return c
}

// refused checks the code of a step's error, and that the step returned from unchanged.
func refused(t *testing.T, from Claim, want fault.Code) func(Claim, error) {
	return func(got Claim, err error) {
		t.Helper()
		if fault.CodeOf(err) != want || !reflect.DeepEqual(got, from) {
			t.Errorf("got %+v and %q (%v), want no change and %q", got, fault.CodeOf(err), err, want)
		}
	}
}

func unchanged(t *testing.T, from Claim) func(Claim, error) { return refused(t, from, "") }

// stopOf is the evidence of c's holder under the fence of its transition.
func stopOf(c Claim) Stop { return Stop{By: c.Holder, Fence: c.TransitionFence()} }

func inEachTransition() []Claim {
	deleting := must(serving.BeginDelete("d1", false, false))
	return []Claim{
		must(serving.BeginTrial(holder, Trial{ID: "r1", Build: buildid.Parse("b")})), deleting, must(deleting.Park(stopOf(deleting))),
		must(serving.BeginMove("m1", Holder{"n2", 7}, "west")), must(serving.BeginRelocation("l1")),
	}
}

func TestAFenceNeedsAGenerationAboveZero(t *testing.T) {
	refused(t, serving, fault.FenceGeneration)(serving.Raise(Fence{}, false))
	refused(t, serving, fault.FenceGeneration)(serving.Raise(Fence{Owner: "me"}, true))
	refused(t, serving, fault.FenceGeneration)(serving.Lift(Fence{}))
}

func TestTheThreeWaysToAskForAFenceAndTheirRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		held, want Fence
		exclusive  bool
		code       fault.Code
	}{
		"taking over where there is none":      {want: Fence{5, ""}},
		"taking over a lower generation":       {held: Fence{4, "you"}, want: Fence{5, ""}},
		"taking over an equal generation":      {held: Fence{5, ""}, want: Fence{5, ""}},
		"taking over clears the owner":         {held: Fence{5, "you"}, want: Fence{5, ""}},
		"taking over a higher generation":      {held: Fence{6, ""}, want: Fence{5, ""}, code: fault.FenceGeneration},
		"exclusive where there is none":        {want: Fence{5, ""}, exclusive: true},
		"exclusive against a lower generation": {held: Fence{4, ""}, want: Fence{5, ""}, exclusive: true, code: fault.FenceHeld},
		"exclusive against its like":           {held: Fence{5, ""}, want: Fence{5, ""}, exclusive: true, code: fault.FenceHeld},
		"owned where there is none":            {want: Fence{5, "me"}},
		"owned and repeated":                   {held: Fence{5, "me"}, want: Fence{5, "me"}},
		"owned at another generation":          {held: Fence{4, "me"}, want: Fence{5, "me"}, code: fault.FenceHeld},
		"owned against another owner":          {held: Fence{5, "you"}, want: Fence{5, "me"}, code: fault.FenceHeld},
		"owned against no owner":               {held: Fence{4, ""}, want: Fence{5, "me"}, code: fault.FenceHeld},
	} {
		t.Run(name, func(t *testing.T) {
			result := fencedAt(c.want)
			if c.code != "" {
				result = fencedAt(c.held)
			}
			refused(t, result, c.code)(fencedAt(c.held).Raise(c.want, c.exclusive))
		})
	}
}

func TestALiftMustNameTheExactGenerationAndOwner(t *testing.T) {
	owned, plain := fencedAt(Fence{5, "me"}), fencedAt(Fence{5, ""})
	refused(t, owned, fault.FenceGeneration)(owned.Lift(Fence{4, "me"}))
	refused(t, owned, fault.FenceGeneration)(owned.Lift(Fence{6, "me"}))
	refused(t, owned, fault.FenceHeld)(owned.Lift(Fence{5, ""}))
	refused(t, owned, fault.FenceHeld)(owned.Lift(Fence{5, "you"}))
	refused(t, plain, fault.FenceHeld)(plain.Lift(Fence{5, "me"}))
	for _, c := range []Claim{owned, plain, serving} {
		if got := must(c.Lift(Fence{5, c.Fence.Owner})); got.Fence.Raised() {
			t.Errorf("the fence at %s stays", got.Fence)
		}
	}
}

func TestDuringATransitionOtherFencesAndLiftsAreRefusedAsHeld(t *testing.T) {
	for _, c := range inEachTransition() {
		refused(t, c, fault.FenceHeld)(c.Raise(Fence{99, ""}, false))
		refused(t, c, fault.FenceHeld)(c.Raise(c.TransitionFence(), false))
		refused(t, c, fault.FenceHeld)(c.Lift(c.TransitionFence()))
	}
}

func TestAFenceStaysThroughOtherChangesAndKeepsSwapsOut(t *testing.T) {
	c := fencedAt(Fence{5, "me"})
	refused(t, c, fault.Fenced)(c.BeginTrial(holder, Trial{ID: "r1", Build: buildid.Parse("b")}))
	stopped := must(c.SetStopped(true))
	for _, after := range []Claim{stopped, must(stopped.SetStopped(false)), must(c.MarkGood(holder, buildid.Parse("b"), 0)), must(c.BeginDelete("d1", false, false))} {
		if after.Fence != c.Fence {
			t.Errorf("the fence is lost in %+v", after)
		}
	}
}

func TestAClaimHasRoomForOneTransition(t *testing.T) {
	for _, c := range inEachTransition() {
		refused(t, c, fault.Conflict)(c.BeginTrial(holder, Trial{ID: "r2", Build: buildid.Parse("c")}))
		refused(t, c, fault.Stale)(c.Admit(holder, "r2", Position{1, 1}))
		refused(t, c, fault.Conflict)(c.BeginMove("m2", Holder{"n3", 8}, "east"))
		refused(t, c, fault.Conflict)(c.BeginRelocation("l2"))
		refused(t, c, fault.Stale)(c.AbandonMove("m2", "why"))
		refused(t, c, fault.Stale)(c.CompleteCreate(c.TransitionFence().Owner))
	}
	swapping := must(serving.BeginTrial(holder, Trial{ID: "r1", Build: buildid.Parse("b")}))
	unchanged(t, swapping)(swapping.BeginTrial(holder, Trial{ID: "r1", Build: buildid.Parse("b")}))
	refused(t, swapping, fault.Conflict)(swapping.BeginDelete("d1", false, false))
	unchanged(t, serving)(swapping.Undo(), nil)
}

func TestParkingTakesOnlyTheHoldersEvidenceUnderTheDeletesOwnFence(t *testing.T) {
	c := must(fencedAt(Fence{2, "d1"}).BeginDelete("d1", false, false))
	own := c.TransitionFence()
	for _, stop := range []Stop{
		{}, {By: holder, Fence: c.Fence}, {By: holder, Fence: Fence{own.Generation, "d2"}},
		{By: Holder{"n2", holder.Enrollment}, Fence: own}, {By: Holder{holder.Node, holder.Enrollment + 1}, Fence: own},
	} {
		refused(t, c, fault.Stale)(c.Park(stop))
	}
	of := func(node string) func(Duty) bool { return func(d Duty) bool { return d.Node == node } }
	unchanged(t, c)(c.Without(of(holder.Node)), nil)
	parked := must(c.Park(stopOf(c)))
	unchanged(t, parked)(parked.Without(of("n2")), nil)
	if done := parked.Without(of(holder.Node)); c.Free() || parked.Free() || !done.Free() {
		t.Errorf("free: deleting %t, parked %t, cleaned up %t", c.Free(), parked.Free(), done.Free())
	}
}

func TestASecondDeleteJoinsTheFirstButCannotTurnItIntoAPurge(t *testing.T) {
	deleting, purging := must(serving.BeginDelete("d1", false, false)), must(serving.BeginDelete("d1", true, false))
	unchanged(t, deleting)(deleting.BeginDelete("d2", false, false))
	unchanged(t, purging)(purging.BeginDelete("d2", true, false))
	refused(t, deleting, fault.Conflict)(deleting.BeginDelete("d2", true, false))
}

func TestDeletingAnUnusedHostAndOpeningItToRequestsExcludeEachOther(t *testing.T) {
	used, leaving := must(serving.MarkGood(holder, buildid.Parse("b"), 0)), must(serving.BeginDelete("d1", true, true))
	refused(t, used, fault.Conflict)(used.BeginDelete("d1", true, true))
	refused(t, leaving, fault.Conflict)(leaving.MarkGood(holder, buildid.Parse("b"), 0))
}

func TestOnlyTheHolderMarksABuildGood(t *testing.T) {
	refused(t, serving, fault.Stale)(serving.MarkGood(Holder{holder.Node, holder.Enrollment + 1}, buildid.Parse("b"), 0))
}
