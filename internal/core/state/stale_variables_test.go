package state

import (
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/rollout"
)

func TestAHostWhoseFailureIsToleratedTriesNewVariablesOnItsOwnBuild(t *testing.T) {
	failedAgain := func() *ledger {
		return tolerant(t, 1).swaps(first).finish().breaks(second).sets("1").gets(second, "new A=1").breaks(second).
			gets(second, "old A=1").runs(second, "old trial").isIn(rollout.Done)
	}
	l := failedAgain()
	equal(t, "the swaps that replace the process of an overlap", len(l.OperationsOn(l.host(second))), 1)
	l.begins(second).admits(second).passes(second).runs(second, "old").gets(second, "old A=1")
	equal(t, "the hosts that miss them", l.MissingVariables(l.app()), nil)

	l = failedAgain().breaks(second).gets(second, "old").isIn(rollout.Done)
	equal(t, "the hosts that miss them, if they fail too", l.MissingVariables(l.app()), []string{second.Name})
}

func TestTheHostsThatAChangeOfVariablesMissesAreNamed(t *testing.T) {
	misses := func(l *ledger, want ...string) *ledger {
		t.Helper()
		equal(t, "the hosts that miss the variables", l.MissingVariables(l.app()), want)
		return l
	}
	misses(spread(t).ran(second).sets("1"))
	misses(spread(t).ran(second).sets("1").do(SetEnv{ID: "k", App: notes, Host: second, Set: []claim.Variable{{Name: "OWN"}}}))
	misses(spread(t).ran(second).do(HoldHost{second, claim.Once}).sets("1"), second.Name)
	misses(held(t).sets("1"), second.Name)
	l := misses(spread(t).ran(second).do(Pin{second, "old", "k"}, setVariable("r2", HostRef{}, "1")), second.Name)
	misses(l.swaps(first).finish(), second.Name)
	misses(l.do(Pin{second, "old", "k2"}))
}
