package claim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/fault"
)

var point = Position{Epoch: 1, Round: 5}

func begun(trial Trial) Claim {
	c := serving
	c.Good, c.Source, c.Attempt = buildid.Parse("old"), point, 1
	trial.ID, trial.Build = "t", buildid.Parse("new")
	return must(c.BeginTrial(holder, trial))
}

func admitted(trial Trial) Claim { return must(begun(trial).Admit(holder, "t", Position{1, 6})) }

// outcome spells the build that a claim's data belongs to, and what is to become of it.
func outcome(t *testing.T, c Claim) string {
	t.Helper()
	if err := c.Malformed(); err != nil {
		t.Error(err)
	}
	words := c.Base().String()
	if !c.BoundTo.IsZero() {
		words += " bound"
	}
	if restoring, ok := c.Transition.(Restoring); ok {
		words += fmt.Sprint(" restoring ", restoring.Point)
	}
	return strings.TrimSpace(words + " " + string(c.Return))
}

func TestAFailedTrialGoesBackOnlyAsFarAsLosesNoWrite(t *testing.T) {
	stopped, overlap := Trial{Point: point}, Trial{Point: point, Overlap: true}
	for name, test := range map[string]struct {
		from  Claim
		found Finding
		want  string
	}{
		"before clients":               {begun(stopped), Finding{}, "old restoring 1.5"},
		"no client got through":        {admitted(stopped), Finding{Unreached: true}, "old restoring 1.5"},
		"clients, and the same schema": {admitted(stopped), Finding{Revertible: true}, "old"},
		"clients, and another schema":  {admitted(stopped), Finding{}, "new bound"},
		"beside the old build":         {begun(overlap), Finding{}, "old"},
		"after an overlap's switch":    {admitted(overlap), Finding{}, "old"},
		"with data but no point":       {begun(Trial{}), Finding{}, "new bound"},
		"under an operator's fence":    {must(admitted(stopped).Raise(Fence{1, ""}, false)), Finding{Unreached: true}, "new bound"},
		"during a move":                {must(admitted(stopped).BeginMove("m", Holder{"n2", 7}, "east")), Finding{Unreached: true}, "new bound"},
	} {
		refused(t, test.from, fault.Stale)(test.from.Fail(holder, "other", test.found))
		refused(t, test.from, fault.Stale)(test.from.Fail(Holder{"n2", 7}, "t", test.found))
		if got := outcome(t, must(test.from.Fail(holder, "t", test.found))); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestATrialsPointIsFixedOnceClientsAreAdmitted(t *testing.T) {
	later := Trial{ID: "t", Build: buildid.Parse("new"), Point: Position{1, 9}}
	if got := outcome(t, must(begun(Trial{Point: point}).BeginTrial(holder, later)).Undo()); got != "old restoring 1.9" {
		t.Errorf("got %q", got)
	}
	c := admitted(Trial{Point: point})
	refused(t, c, fault.Stale)(c.BeginTrial(holder, later))
	later.ID, later.Build = "t2", buildid.Parse("newer")
	if got := outcome(t, must(c.BeginTrial(holder, later)).Undo()); got != "new bound restoring 1.9" {
		t.Errorf("after a trial on top of it: %q", got)
	}
}

func TestAnUndoThatIsGivenUpLeavesTheHostBoundWithItsPoint(t *testing.T) {
	c := must(begun(Trial{Point: point}).Undo().AbandonRestore("undo-t", "the point is damaged"))
	if got, kept := outcome(t, c), c.Kept(time.Now(), 0); got != "new bound" || len(kept) != 1 || kept[0] != point {
		t.Errorf("got %q, keeping %v", got, kept)
	}
}

func TestAWithdrawnBuildLeavesAHostInTheWayThatWasAskedFor(t *testing.T) {
	passed := must(admitted(Trial{Point: point}).Pass(holder, "t"))
	pinned, fenced, pointless := passed, must(passed.Raise(Fence{1, ""}, false)), must(admitted(Trial{}).Pass(holder, "t"))
	pinned.Pin = buildid.Parse("new")
	for name, test := range map[string]struct {
		from                Claim
		way                 Way
		withdrawn, reverted string
	}{
		"before clients":       {begun(Trial{Point: point}), KeepData, "old restoring 1.5", ""},
		"pinned":               {pinned, WithData, "new", ""},
		"while it settles":     {admitted(Trial{Point: point}), KeepData, "new bound keep-data", "old"},
		"keeping the data":     {passed, KeepData, "new bound keep-data", "old"},
		"with the data":        {passed, WithData, "new bound with-data", "old restoring 1.5"},
		"with another schema":  {passed, IfUnchanged, "new bound if-unchanged", "new bound"},
		"with a fence":         {fenced, WithData, "new bound with-data", "new bound"},
		"with no point at all": {pointless, WithData, "new bound with-data", "new bound"},
	} {
		unchanged(t, test.from)(test.from.Withdraw(buildid.Parse("other"), test.way), nil)
		c := test.from.Withdraw(buildid.Parse("new"), test.way)
		got := [2]string{outcome(t, c)}
		if back, err := c.Revert("v", test.way); err == nil {
			got[1] = outcome(t, back)
		}
		if want := [2]string{test.withdrawn, test.reverted}; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
