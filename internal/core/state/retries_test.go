package state

import (
	"fmt"
	"strings"
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
)

// gets checks the content that a host's next wake starts, and its variables, as in "new A=1".
func (l *ledger) gets(ref HostRef, want string) *ledger {
	l.t.Helper()
	start := l.Start(l.host(ref), true)
	got := start.ID().Build.Content()
	for _, v := range start.Variables() {
		got += " " + v.Name + "=" + v.Value
	}
	equal(l.t, "the start of "+ref.Name, got, want)
	return l
}

// books checks the failure book, as in "new b.test 1, old a.test 1 A".
func (l *ledger) books(want string) *ledger {
	l.t.Helper()
	var entries []string
	for _, e := range l.app().Book {
		words := append([]string{e.Build.Content(), e.Host, fmt.Sprint(e.Attempt)}, e.Variables...)
		if e.HostOnly {
			words = append(words, "alone")
		}
		entries = append(entries, strings.Join(words, " "))
	}
	equal(l.t, "the book", strings.Join(entries, ", "), want)
	return l
}

// sets rolls out a value of the app's variable A, with first as the canary.
func (l *ledger) sets(value string) *ledger {
	l.t.Helper()
	return l.do(setVariable(fmt.Sprint("set", l.Meta().Index), HostRef{}, value)).swaps(first).finish()
}

// breaks has a host fail the build that it is offered, before any client reaches that.
func (l *ledger) breaks(ref HostRef) *ledger {
	l.t.Helper()
	begin := l.beginning(ref)
	begin.Overlap = true // which needs no restore
	return l.do(begin).fails(ref, claim.Finding{})
}

// failedWithOldValue has "new" fail on its canary with A=1, and then rolls out A=2.
func failedWithOldValue(t *testing.T) (*ledger, buildid.ID) {
	l := spread(t).ran(second).sets("1").do(deploy("r2", "new", second)).plans(second).breaks(second)
	failed := l.app().Rollout.Build
	return l.sets("2").books("new b.test 1"), failed
}

func TestARetryOfARolloutHasThePresentVariablesAndCountsItsAttemptsOn(t *testing.T) {
	l, failed := failedWithOldValue(t)
	equal(t, "a retry that names no build means it", l.Retriable(l.app(), failed), true)
	retry := RetryRollout{notes, "r3", failed, 1}
	l.do(retry).ignores(retry).plans(second).gets(second, "new A=2").breaks(second).books("new b.test 2").ignores(retry)
	l.do(RetryRollout{notes, "r4", l.app().Rollout.Build, 2}).swaps(second).finish().books("").gets(first, "new A=2")
	l.do(deploy("r5", "newer", first))
	equal(t, "it does after a later deploy", l.Retriable(l.app(), failed), false)
}

func TestARetryOfAHostHasThePresentVariablesUntilTheyChangeAgain(t *testing.T) {
	retried := func() (*ledger, RetryHost) {
		l, failed := failedWithOldValue(t)
		retry := RetryHost{second, claim.Permit{Build: failed, Attempt: 1}, "k"}
		return l.do(retry).ignores(retry).gets(second, "new A=2").gets(first, "old A=2"), retry
	}
	l, retry := retried()
	l.begins(second).admits(second).passes(second).ignores(retry).runs(second, "new").gets(second, "new A=2")
	l, retry = retried()
	l.breaks(second).ignores(retry).gets(second, "old A=2").books("new b.test 1, new b.test 2")
	l, _ = retried()
	l.sets("3").gets(second, "old A=3")
}

func TestAHostThatIsBoundToAFailedBuildNeverStartsWithItsEarlierVariables(t *testing.T) {
	l := held(t).sets("1").do(RetryRollout{notes, "r3", buildid.Parse("new"), 1}).books("new b.test 1").runs(second, "new withheld")
	l.plans(second).gets(second, "new A=1").begins(second).admits(second).fails(second, claim.Finding{})
	equal(t, "the build before its point", l.host(second).Last.From, buildid.Parse("old"))
	l.do(RetryRollout{notes, "r4", l.app().Rollout.Build, 2}).swaps(second).books("")
}

func TestARetryOfAHostOutlastsTheTrialOfItsOwnVariables(t *testing.T) {
	spread(t).ran(second).do(deploy("r2", "new", first)).swaps(first).finish().breaks(second).
		do(setVariable("k", second, "1"), RetryHost{second, claim.Permit{Build: buildid.Parse("new"), Attempt: 1}, "k2"}).
		gets(second, "old A=1").begins(second).admits(second).passes(second).gets(second, "new A=1")
}

func TestAHaltedBuildKeepsNoEarlierChangeOfVariablesFromASleeper(t *testing.T) {
	spread(t).ran(second).do(CreateHost{Host: imported, App: notes}, CompleteCreate{imported}).ran(imported).
		sets("1").do(deploy("r2", "new", first)).swaps(first).finish().breaks(second).gets(imported, "old A=1").gets(second, "old A=1")
}

func TestVariablesThatFailAreBlamedUntilTheyAreUnset(t *testing.T) {
	unset := SetEnv{ID: "unset", App: notes, Unset: []string{"A"}}
	failed := func() *ledger {
		return spread(t).ran(second).do(setVariable("r2", HostRef{}, "bad")).plans(second).breaks(second).books("old b.test 1 A")
	}
	l := failed().do(unset).books("").plans(second).ends(second, queue.Done, "").finish().runs(second, "old")
	equal(t, "the rollout", l.app().Rollout.Phase, rollout.Done)
	failed().do(setVariable("r3", HostRef{}, "good")).books("")
	failed().do(deploy("r3", "new", second)).plans(second).breaks(second).books("old b.test 1 A, new b.test 1 A")
	failed().rollBack(claim.IfUnchanged).finish().books("").do(deploy("r3", "new", second)).plans(second).gets(second, "new")

	l = spread(t).ran(second).do(setVariable("r2", HostRef{}, "bad")).plans(second).do(unset).breaks(second).books("")
	equal(t, "the rollout that follows an unset during the trial", l.app().Rollout.Build, buildid.Parse("old"))

	spread(t).ran(second).sets("bad").breaks(second).books("old b.test 1 A").do(unset).swaps(first).books("").runs(second, "old")
}

func tolerant(t *testing.T, hosts int) *ledger {
	cmd := deploy("r2", "new", first)
	cmd.Build.Config.Rollout.Tolerate = hosts
	return spread(t).ran(second).do(CreateHost{Host: imported, App: notes}, CompleteCreate{imported}).ran(imported).do(cmd)
}

func TestARolloutGoesOnPastAsManyFailedHostsAsItTolerates(t *testing.T) {
	halts := func(l *ledger, want rollout.Phase, failed int) {
		t.Helper()
		_, halted := l.app().Halt()
		equal(t, "phase, halt and failed hosts", fmt.Sprint(l.app().Rollout.Phase, halted, len(l.FailedHosts(l.app()))), fmt.Sprint(want, want == rollout.Failed, failed))
	}
	oneFailed := func() *ledger {
		return tolerant(t, 1).swaps(first).plans(second).breaks(second).finish().books("new b.test 1 alone").runs(second, "old").runs(imported, "new trial")
	}
	halts(oneFailed(), rollout.Done, 1)
	halts(oneFailed().breaks(imported).books("new b.test 1 alone, new c.test 2"), rollout.Failed, 2)
	halts(tolerant(t, 5).plans(first).breaks(first).runs(second, "old"), rollout.Failed, 1)
	halts(tolerant(t, 0).swaps(first).finish().breaks(second).runs(imported, "old"), rollout.Failed, 1)

	retry := func(attempt uint64) RetryHost {
		return RetryHost{second, claim.Permit{Build: buildid.Parse("new"), Attempt: attempt}, "k"}
	}
	l := oneFailed().do(retry(1)).breaks(second).books("new b.test 2 alone").ignores(retry(1))
	halts(l.do(retry(2)).begins(second).admits(second).passes(second).books(""), rollout.Done, 0)
	l = oneFailed().do(RetryRollout{notes, "r3", buildid.Parse("new"), 1}).books("").runs(second, "new trial")
	equal(t, "the host that is asked to be the canary", l.app().Rollout.First, "")
}

func TestAHostThatFailsAfterTheHaltIsListedWithinTheSameAttempt(t *testing.T) {
	tolerant(t, 0).swaps(first).finish().begins(imported).breaks(second).fails(imported, claim.Finding{}).books("new b.test 1, new c.test 1 alone")
}

func TestAnOperationThatHasBegunCannotBeCancelled(t *testing.T) {
	cancel := func(l *ledger, ref HostRef) EndOperation {
		return EndOperation{ID: l.OperationsOn(l.host(ref))[0].ID, State: queue.Cancelled, Code: CalledOff}
	}
	l := tolerant(t, 0).plans(first).plans(second).plans(imported)
	l.refuses(fault.Conflict, cancel(l, first)).ends(first, queue.AwaitingHealth, "").refuses(fault.Conflict, cancel(l, first))
	// A request wakes a host on the build while its step still waits.
	l.begins(first).admits(first).passes(first).ends(first, queue.Done, "").begins(second).refuses(fault.Conflict, cancel(l, second)).do(cancel(l, imported))
	l = spread(t).do(restart(second))
	l.refuses(fault.Conflict, cancel(l, second))
}

func TestTheFirstReleasesRulesStandWhileAMemberHasNoOthers(t *testing.T) {
	mixed := func() *ledger {
		l := spread(t).ran(second)
		return l.do(Announce{l.by("n1"), Profile{Capacity: 10}})
	}
	l := mixed().do(setVariable("r2", HostRef{}, "bad")).plans(second).breaks(second).do(SetEnv{ID: "unset", App: notes, Unset: []string{"A"}}).books("old b.test 1")
	equal(t, "the rollout after an unset", l.app().Rollout.ID, "r2")
	l = mixed().do(deploy("r2", "new", first)).swaps(first).finish().sets("1")
	equal(t, "a field that it cannot read", l.app().Earlier, buildid.ID{})
	l.do(restart(second))
	l.do(EndOperation{ID: l.OperationsOn(l.host(second))[0].ID, State: queue.Cancelled, Code: CalledOff})
}

func TestABuildIsNotBlamedOnAHostThatHasNeverRunWithItsOwnVariables(t *testing.T) {
	spread(t).do(setVariable("k", second, "bad"), Advance{}).ends(second, queue.Done, "").do(deploy("r2", "new", second)).plans(second).
		breaks(second).books("").swaps(first).finish().runs(first, "new")
}

func TestARepeatedReleaseQueuesNoSecondSwap(t *testing.T) {
	release := ReleaseHost{Host: second, Key: "k"}
	l := spread(t).ran(second).do(HoldHost{second, claim.EveryRollout}, deploy("r2", "new", first)).swaps(first).finish().
		do(deploy("r3", "newer", first)).plans(first).breaks(first)
	equal(t, "operations", len(l.do(release).ignores(release).OperationsOn(l.host(second))), 1)
}
