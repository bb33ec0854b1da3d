package state

import (
	"strings"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

func TestABuildThatIsNeededCannotBeErased(t *testing.T) {
	for reason, c := range map[string]struct {
		state *ledger
		build string
	}{
		"runs it":         {serving(t), "old"},
		"latest rollout":  {serving(t).do(deploy("r2", "new", HostRef{})), "new"},
		"in a beta":       {serving(t).inBeta(), "new"},
		"is pinned to it": {serving(t).do(Pin{second, "old", "k"}).promoted("r2", "new"), "old"},
		"is held between": {held(t).do(deploy("r3", "newer", first)), "new"},
	} {
		_, _, err := c.state.Apply(c.state.Meta().Index+1, ledgerTime, EraseBuild{notes, c.build})
		if fault.CodeOf(err) != fault.Conflict || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want a conflict with %q", err, reason)
		}
	}
}

func TestTheBuildOfACancelledBetaCanBeErased(t *testing.T) {
	erase := EraseBuild{notes, "new"}
	l := serving(t).do(startBeta("b", "new", second)).refuses(fault.Conflict, erase).do(cancelBeta(claim.KeepData), erase).ignores(erase)
	_, has := l.HasContent("new")
	equal(t, "has the build", has, false)
}
