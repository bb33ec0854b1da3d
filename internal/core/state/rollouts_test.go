package state

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
)

// runs checks the folder that a host's next wake starts, and how, as in "new trial".
func (l *ledger) runs(ref HostRef, want string) *ledger {
	l.t.Helper()
	start := l.Start(l.host(ref), true)
	got := start.ID().Build.Content()
	if start.Trial {
		got += " trial"
	}
	if start.Withheld {
		got += " withheld"
	}
	if got != want {
		l.t.Fatalf("%s would run %q, want %q", ref.Name, got, want)
	}
	return l
}

// held has the host second held to the build "new", which changed its schema and then failed.
func held(t *testing.T) *ledger {
	return spread(t).trying().admits(second).fails(second, claim.Finding{})
}

func setVariable(id string, host HostRef, value string) SetEnv {
	return SetEnv{ID: id, App: notes, Host: host, Set: []claim.Variable{{Name: "A", Value: value}}}
}

func (l *ledger) rollBack(way claim.Way) *ledger {
	l.t.Helper()
	return l.do(Rollback{notes, fmt.Sprint("back", l.Meta().Index), l.app().Rollout.Build, way})
}

func revert(asked, found claim.Way) Revert { return Revert{"v", []Return{{second, asked, found}}} }

func TestASleeperTriesAPromotedBuildAtItsNextWakeUnlessItCannotOrThatIsPaused(t *testing.T) {
	l := spread(t).ran(second).do(deploy("r2", "new", first)).runs(second, "old").swaps(first).finish().runs(second, "new trial")
	equal(t, "without a quorum", l.Start(l.host(second), false).ID(), buildid.Start{Build: buildid.Parse("old")})
	l.do(PauseRollout{notes, true}).runs(second, "old").do(PauseRollout{notes, false}, Pin{second, "old", "k"}).runs(second, "old").
		do(Pin{second, "", "k2"}).runs(second, "new trial")
}

func TestAHostTriesItsOwnVariablesBeforeABuildAndKeepsTheOldOnesIfTheyFail(t *testing.T) {
	l := spread(t).ran(second).do(deploy("r2", "new", first), setVariable("k", second, "1")).swaps(first).runs(second, "old trial").
		begins(second).admits(second).fails(second, claim.Finding{}).runs(second, "new trial")
	if c := l.host(second); c.EnvError != "exited" || len(l.app().Book) > 0 || len(l.Start(c, true).Env) > 0 {
		t.Errorf("%+v, with the book %+v", c, l.app().Book)
	}
}

func TestABookedBuildReachesNoNewHostButStaysWhereItIsGood(t *testing.T) {
	l := spread(t).ran(second).do(deploy("r2", "new", first)).swaps(first).begins(second).fails(second, claim.Finding{}).
		runs(first, "new").runs(second, "old").do(CreateHost{Host: imported, App: notes}).runs(imported, "old").
		refuses(fault.Conflict, deploy("r3", "new", first), Pin{second, "new", "k"})
	equal(t, "book", l.app().Book, []rollout.Entry{{Build: buildid.Parse("new"), Host: second.Name, Reason: "exited", Attempt: 1, PromotedAt: ledgerTime, FailedAt: ledgerTime}})
}

func TestARetryCountsOnlyIfItNamesThePresentAttempt(t *testing.T) {
	host := func(attempt uint64) Command {
		return RetryHost{second, claim.Permit{Build: buildid.Parse("new"), Attempt: attempt}, "k"}
	}
	all := func(attempt uint64) Command {
		return RetryRollout{notes, fmt.Sprint("retry", attempt), buildid.Parse("new"), attempt}
	}
	l := held(t).runs(second, "new withheld").ignores(host(0), host(2), all(0), all(2)).do(host(1)).ignores(host(1)).runs(second, "new trial")
	l.do(Advance{}).begins(second).admits(second).fails(second, claim.Finding{Revertible: true}).runs(second, "new withheld").ignores(host(1), all(1))
	l.do(all(2)).ignores(all(2)).swaps(second).runs(second, "new").runs(first, "new trial")
}

func TestARetryOfAnEarlierBuildIsTriedLikeADeploy(t *testing.T) {
	deployed(t).do(deploy("r2", "new", first)).plans(first).begins(first).fails(first, claim.Finding{}).
		do(deploy("r3", "newer", first)).swaps(first).finish().do(RetryRollout{notes, "r4", buildid.Parse("new"), 1}).plans(first).runs(first, "new trial")
}

func TestAHeldHostTakesANewerBuildButNoOlderOneInAnyGuise(t *testing.T) {
	// The host has slept through "middle", so that is neither its good build nor newer than its data.
	skipped := func() *ledger {
		return spread(t).ran(second).do(deploy("m", "middle", first)).swaps(first).finish().trying().admits(second).fails(second, claim.Finding{})
	}
	skipped().do(setVariable("r3", HostRef{}, "1")).swaps(first).runs(second, "new withheld")
	skipped().do(deploy("r3", "middle", first)).finish().runs(second, "new withheld")
	skipped().refuses(fault.Conflict, Pin{second, "old", "k"}).do(deploy("r3", "newer", second)).plans(second).runs(second, "newer trial")
}

func TestAHostThatIsHeldByVariablesTakesTheNextOnes(t *testing.T) {
	spread(t).ran(second).do(setVariable("r2", HostRef{}, "1")).plans(second).begins(second).admits(second).fails(second, claim.Finding{}).
		runs(second, "old withheld").do(setVariable("r3", HostRef{}, "2")).plans(second).runs(second, "old trial")
}

func TestAHostThatIsAheadOfItsAppGoesBackOnlyOnAnOperatorsWord(t *testing.T) {
	ahead := func() *ledger {
		return held(t).do(RetryHost{second, claim.Permit{Build: buildid.Parse("new"), Attempt: 1}, "k"}).begins(second).admits(second).passes(second)
	}
	ahead().do(setVariable("r3", HostRef{}, "1")).runs(second, "new").swaps(first).runs(second, "new")
	ahead().do(deploy("r3", "newer", first)).runs(second, "new").swaps(first).runs(second, "newer trial")
	ahead().do(Pin{second, "old", "k2"}).runs(second, "old trial")
	ahead().do(deploy("r3", "old", first)).finish().runs(second, "old trial")
	spread(t).trying().admits(second).ends(second, queue.Cancelled, "").passes(second).runs(second, "new")
}

func TestARollbackPastAFailedBuildStartsNoOlderOneOnItsData(t *testing.T) {
	held(t).do(deploy("r3", "newer", second)).swaps(second).finish().rollBack(claim.IfUnchanged).
		do(revert(claim.IfUnchanged, claim.KeepData)).starts(second, "new")
}

func TestARollbackRestoresDataOnlyIfItWasAskedTo(t *testing.T) {
	l := held(t).refuses(fault.Invalid, Rollback{notes, "x", buildid.Parse("new"), "anyhow"}).rollBack(claim.IfUnchanged).
		refuses(fault.Stale, FinishRollout{notes, "back", rollout.RollingBack}).
		ignores(revert(claim.IfUnchanged, claim.WithData), revert(claim.WithData, claim.WithData)).
		do(revert(claim.IfUnchanged, claim.IfUnchanged)).finish().runs(second, "new withheld")
	l.rollBack(claim.WithData).do(revert(claim.WithData, claim.WithData)).shows(second, "n1 east 1.1 restoring").runs(second, "old").
		refuses(fault.Stale, FinishRollout{notes, l.app().Rollout.ID, rollout.RollingBack})
}

func TestTheFailureOfAnEarlierBuildDoesNotFailTheNextRolloutsCanary(t *testing.T) {
	l := spread(t).ran(second).do(deploy("r2", "new", first)).swaps(first).finish().begins(second).admits(second).
		do(deploy("r3", "newer", second)).plans(second).fails(second, claim.Finding{Revertible: true})
	equal(t, "build", l.begins(second).admits(second).passes(second).ends(second, queue.Done, "").app().Build, buildid.Parse("newer"))
}

func TestAHostCannotComeToNameABuildThatItsAppLacks(t *testing.T) {
	l := spread(t).refuses(fault.Stale, MarkGood{second, spread(t).by("n1"), buildid.Parse("unknown"), 0})
	lacking := *l.host(second)
	lacking.Good, lacking.EnvRevision = buildid.Parse("unknown"), 1
	l.putClaim(&lacking)
	l.refuses(fault.Stale, l.beginning(second))
}

func TestStepsWaitForTheCanaryAndThenGoAFewAtATime(t *testing.T) {
	l := spread(t).ran(second).do(CreateHost{Host: imported, App: notes}, CompleteCreate{imported}).ran(imported).
		do(deploy("r2", "new", first)).plans(first).plans(second).plans(imported)
	waits := func(want ...string) {
		t.Helper()
		var got []string
		for op := range l.LiveOperations() {
			if op.State == queue.Waiting {
				got = append(got, l.Decider()(op).Blocker.Code)
			}
		}
		equal(t, "blockers", got, want)
	}
	waits(queue.Canary, queue.Canary)
	l.swaps(first).do(Advance{})
	waits(queue.Concurrency)
	l.do(PauseRollout{notes, true}).ends(second, queue.AwaitingHealth, "").ignores(Advance{})
	waits(queue.Held)
	l.do(PauseRollout{notes, false}, Advance{})
	waits()
}

func TestOnePassCancelsTheStepOfAHostWhoseDestroyItStarts(t *testing.T) {
	l := spread(t).do(BeginRestore{second, "x", base}, deploy("r2", "new", second)).plans(second).
		do(Enqueue{Host: second, Action: queue.Destroy, Key: "k"}, AbandonRestore{second, "x", ""}, Advance{}).ignores(Advance{})
	equal(t, "canary", l.shows(second, "n1 east 1.1 deleting").app().Rollout.Canary, "")
}

func TestAnOperationWithNoKeyIsNotTakenForARepeatOfARolloutsStep(t *testing.T) {
	l := spread(t).trying().do(Enqueue{Host: second, Action: queue.Stop})
	equal(t, "stopped", l.host(second).Stopped, true)
}

func TestABuildIsCollectedOnceNothingHasNamedItForItsRetentionPeriod(t *testing.T) {
	l := spread(t).ran(second).do(CreateHost{Host: imported, App: notes}, CompleteCreate{imported})
	for _, build := range []string{"pinned", "unused", "from", "last", "previous", "present"} {
		l.do(deploy(build, build, first))
		if slices.Contains([]string{"from", "last"}, build) {
			l.swaps(first).finish()
		} else {
			l.finish().finish()
		}
	}
	l.do(Pin{imported, "pinned", "k"})
	after := func(span time.Duration) []buildid.ID {
		next, _, err := l.Apply(l.Meta().Index+1, ledgerTime.Add(span), CollectBuilds{notes})
		equal(t, "error", err, nil)
		l.State = next
		equal(t, "stored builds", l.builds.len(), len(l.app().Builds))
		return l.app().Builds
	}
	all := l.app().Builds
	equal(t, "at first sight", after(time.Hour), all)
	equal(t, "within the period", after(100*time.Hour), all)
	equal(t, "after it", []string{fmt.Sprint(after(101 * time.Hour))}, []string{"[old pinned from last previous present]"})
}
