package state

import (
	"fmt"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
)

func limitMemory(ref HostRef, bytes int64) ChangeHost {
	return ChangeHost{Host: ref, Settings: config.Settings{Limits: config.Limits{Memory: bytes}}}
}

func (l *ledger) runsOutOfMemory(ref HostRef) *ledger {
	l.t.Helper()
	begin := l.beginning(ref)
	begin.Overlap = true // which needs no restore
	return l.do(begin, FailTrial{Host: ref, By: begin.By, ID: begin.ID, Reason: string(lifecycle.OutOfMemory)})
}

func (l *ledger) isIn(want rollout.Phase) *ledger {
	l.t.Helper()
	equal(l.t, "the rollout's phase", l.app().Rollout.Phase, want)
	return l
}

func TestAHostsOwnMemoryLimitHaltsNoRollout(t *testing.T) {
	limited := func(own int64) *ledger {
		cmd := deploy("r2", "new", first)
		cmd.Build.Config.Limits.Memory = 100
		return spread(t).ran(second).do(limitMemory(second, own), cmd)
	}
	l := limited(99).plans(second).runsOutOfMemory(second).books("new b.test 1 alone").swaps(first).finish().isIn(rollout.Done).runs(second, "old")
	equal(t, "the reason", l.app().Book[0].Reason, rollout.OverOwnLimit)
	limited(99).swaps(first).finish().runsOutOfMemory(second).isIn(rollout.Done)
	limited(100).swaps(first).finish().runsOutOfMemory(second).isIn(rollout.Failed)
	limited(99).swaps(first).finish().breaks(second).isIn(rollout.Failed)
	// No other host can try it, so it has passed nowhere.
	limited(99).plans(second).runsOutOfMemory(second).finish().isIn(rollout.Failed).runs(first, "old")
}

func TestABuildThatOutgrowsTheLimitsOfManyHostsIsBlamed(t *testing.T) {
	l := spread(t)
	var hosts []HostRef
	for i := range excusedHosts + 1 {
		ref := HostRef{fmt.Sprint("small", i, ".test"), fmt.Sprint("life-small", i)}
		l.do(CreateHost{Host: ref, App: notes}, CompleteCreate{ref}, limitMemory(ref, 1)).ran(ref)
		hosts = append(hosts, ref)
	}
	l.do(deploy("r2", "new", first)).swaps(first).finish()
	for _, ref := range hosts {
		l.isIn(rollout.Done).runsOutOfMemory(ref)
	}
	l.isIn(rollout.Failed)
}

func TestABuildIsNotBlamedOnAHostThatHasNeverRunWithinItsOwnLimits(t *testing.T) {
	spread(t).do(limitMemory(second, 1), deploy("r2", "new", second)).plans(second).breaks(second).books("").swaps(first).finish().runs(first, "new")
}

func TestWhichHostsHaveARiskOfTheirOwn(t *testing.T) {
	risky := func(l *ledger) bool {
		build, _ := l.Build(l.app().Build)
		return HasOwnRisk(l.host(second), build)
	}
	processes := func(n int) ChangeHost {
		return ChangeHost{Host: second, Settings: config.Settings{Limits: config.Limits{Processes: n}}}
	}
	equal(t, "with nothing of its own", risky(spread(t)), false)
	equal(t, "with a limit where the build has none", risky(spread(t).do(limitMemory(second, 1<<30))), true)
	equal(t, "with a limit below the default", risky(spread(t).do(processes(config.DefaultProcesses-1))), true)
	equal(t, "with a limit above it", risky(spread(t).do(processes(config.DefaultProcesses+1))), false)
	l := spread(t).ran(second).do(setVariable("k", second, "1"))
	equal(t, "with untried variables", risky(l), true)
	equal(t, "once they have passed", risky(l.begins(second).admits(second).passes(second)), false)
}

func TestABoundHostTriesTheNextBuildWithoutTheVariablesThatFailedOnIt(t *testing.T) {
	spread(t).ran(second).do(setVariable("k", second, "bad"), Advance{}).breaks(second).
		do(deploy("r2", "new", second)).plans(second).begins(second).admits(second).fails(second, claim.Finding{}).runs(second, "new withheld").
		do(deploy("r3", "newer", second)).plans(second).gets(second, "newer").
		begins(second).admits(second).passes(second).ends(second, queue.Done, "").isIn(rollout.Swapping)
}
