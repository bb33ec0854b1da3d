package state

import (
	"strings"
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
)

// retreats checks what a rollback would do, as in "new to old", or some words of its refusal.
func (l *ledger) retreats(want string) *ledger {
	l.t.Helper()
	from, to, err := l.RollbackBuilds(l.app())
	got := from.Content() + " to " + to.Content()
	if err != nil && strings.Contains(err.Error(), want) {
		equal(l.t, "the refusal names the next command", strings.Contains(err.Error(), "torpor deploy --app notes --build ID"), true)
		return l
	}
	equal(l.t, "the refusal", err, nil)
	equal(l.t, "the rollback", got, want)
	return l
}

// goesBack makes a rollback in which every host keeps its data.
func (l *ledger) goesBack() *ledger {
	l.t.Helper()
	from, _, _ := l.RollbackBuilds(l.app())
	l.do(Rollback{notes, "back-" + from.String(), from, claim.IfUnchanged})
	for c := range l.Returning(notes) {
		l.do(Revert{"v", []Return{{RefOf(c), claim.IfUnchanged, claim.KeepData}}})
	}
	return l.finish()
}

func TestARollbackTakesBackTheContentAndLeavesTheVariables(t *testing.T) {
	// The host second has the content too, but sleeps through both changes of the variable.
	l := spread(t).ran(second).sets("1").do(deploy("r2", "new", first)).swaps(first).swaps(second).finish().sets("2").sets("3").retreats("new to old")
	equal(t, "the content before the point of the host that took the changes", l.host(first).Last.From.Content(), "old")
	l.goesBack()
	for _, ref := range []HostRef{first, second} {
		l.runs(ref, "old").gets(ref, "old A=3")
	}
	equal(t, "the app's variables", l.app().Env, []claim.Variable{{Name: "A", Value: "3"}})
}

func TestVariablesThatWereSetDuringARolloutFollowItsRollback(t *testing.T) {
	spread(t).do(deploy("r2", "new", first)).swaps(first).do(setVariable("r3", HostRef{}, "1")).goesBack().plans(first).gets(first, "old A=1")
}

func TestACancelledBetaLeavesItsHostsWithThePresentVariables(t *testing.T) {
	l := spread(t).ran(second).do(startBeta("b", "new", second), NoteEmpty{notes, "b", second.Incarnation}, Advance{})
	l.begins(second).admits(second).passes(second).sets("1").do(CancelBeta{notes, "b", claim.KeepData}, revert(claim.KeepData, claim.KeepData)).
		runs(second, "old").gets(second, "old A=1")
}

func TestARollbackPutsBackNoReplacedSecretAndNoVariableThatHasReachedHosts(t *testing.T) {
	secret := func(value string) SetEnv {
		return SetEnv{ID: value, App: notes, Set: []claim.Variable{{Name: "KEY", Value: value, Secret: true}}}
	}
	spread(t).do(secret("1")).swaps(first).finish().retreats("no earlier build").do(secret("2")).retreats("replaces the secret KEY")
	spread(t).do(setVariable("r2", HostRef{}, "1")).retreats("old to old").swaps(first).retreats("has reached hosts")
}

func TestARepeatedRollbackGoesFurtherBackOrSaysWhyNot(t *testing.T) {
	twice := func() *ledger {
		return spread(t).ran(second).do(deploy("r2", "new", first)).swaps(first).finish().do(deploy("r3", "newer", first))
	}
	twice().plans(first).breaks(first).retreats("newer to new").goesBack().retreats("new to old").goesBack().runs(first, "old").
		retreats("already rolled back, from build new to old, and cannot go further: it has no earlier build")
	twice().swaps(first).finish().retreats("newer to new").goesBack().runs(first, "new").retreats("a host keeps only the point before its last swap")
}

func TestARollbackFetchesAHostThatIsStillBoundBeforeItGoesFurther(t *testing.T) {
	l := held(t).rollBack(claim.IfUnchanged).do(revert(claim.IfUnchanged, claim.IfUnchanged)).finish().retreats("new to old")
	l.sets("1").retreats("new to old").goesBack().gets(second, "old A=1")
	equal(t, "the build that it is bound to", l.host(second).BoundTo, buildid.ID{})
}

func TestARolloutLeavesOutAHostThatIsBoundToACancelledBeta(t *testing.T) {
	l := spread(t).do(deploy("r2", "new", first)).swaps(first).do(startBeta("b", "newer", first), NoteEmpty{notes, "b", first.Incarnation}, Advance{})
	l.begins(first).admits(first).do(CancelBeta{notes, "b", claim.IfUnchanged}, Revert{"v", []Return{{first, claim.IfUnchanged, claim.IfUnchanged}}})
	l.ends(first, queue.Cancelled, "").plans(first).ends(first, queue.Done, "")
	equal(t, "the hosts that are left out", l.app().Rollout.Skipped, []string{first.Incarnation})
}
