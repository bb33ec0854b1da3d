package codec

import (
	"cmp"
	"slices"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
)

func (d dice) appOf(c *claim.Claim) state.App {
	app, _ := d.s.App(c.App)
	return app
}

func (d dice) seldom() bool {
	first := d.flip()
	return first && d.flip()
}

func (d dice) way() claim.Way {
	return evenly(d, []claim.Way{claim.IfUnchanged, claim.KeepData, claim.WithData})
}

func (d dice) entry(c *claim.Claim) rollout.Entry {
	return pick(d, append(slices.Clone(d.appOf(c).Book), rollout.Entry{})...)
}

// trialStep is what a host's holder would propose.
func trialStep(d dice, c *claim.Claim, host ref) state.Command {
	by, start := d.executor(c), d.s.Start(c, true)
	switch t := c.Trial; {
	case t == nil && !start.Trial && start.Build != nil:
		return state.MarkGood{Host: host, By: by, Build: start.Build.ID, Revision: start.Revision}
	case t == nil, t.Admitted() && start.Build.ID != t.Build && d.flip():
		return state.BeginTrial{Host: host, By: by, ID: d.fresh, Start: start.ID(), Overlap: d.seldom(), Point: c.Source}
	case d.seldom():
		found := claim.Finding{Unreached: d.flip(), Revertible: d.flip()}
		return state.FailTrial{Host: host, By: by, ID: t.ID, Finding: found, Reason: "exited", Message: "\xff"}
	case t.Admitted():
		return state.PassTrial{Host: host, By: by, ID: t.ID}
	}
	return mostly[state.Command](d, state.AdmitTrial{Host: host, By: by, ID: c.Trial.ID, Opened: claim.Position{Epoch: 1, Round: 1}}, state.AbortTrial{Host: host, ID: c.Trial.ID})
}

// rolloutStep is what the scheduler of a host's app would propose.
func rolloutStep(d dice, c *claim.Claim, host ref) state.Command {
	r := d.rollout(c.App)
	switch {
	case c.Return != "":
		return state.Revert{ID: d.fresh, Returns: []state.Return{{Host: host, Asked: c.Return, Way: mostly(d, c.Return, claim.KeepData)}}}
	case !r.Active() && len(d.appOf(c).Book) > 0 && d.flip():
		entry := d.entry(c)
		return state.RetryRollout{App: c.App, ID: d.fresh, Build: entry.Build, Attempt: entry.Attempt}
	case !r.Active() || r.Paused:
		return deploy(d.fresh, cmp.Or(c.App, appNames[0]), evenly(d, []int{1, 2, 3, 4}), ref{})
	case r.Phase == rollout.Trying && r.Canary == "", r.Spreading() && d.flip():
		return state.PlanRollout{App: c.App, Rollout: r.ID, Canary: host, Swaps: []ref{host}}
	}
	return state.FinishRollout{App: c.App, Rollout: r.ID, From: r.Phase}
}

var rolloutDraws = []draw{
	onHost(claimed, trialStep),
	onHost(claimed, trialStep),
	onHost(claimed, trialStep),
	onHost(func(c *claim.Claim) bool { return c.Trial != nil }, trialStep),
	onHost(claimed, rolloutStep),
	onHost(func(c *claim.Claim) bool { return c.Return != "" }, rolloutStep),
	func(dice) state.Command { return state.Advance{} },
	func(dice) state.Command { return state.CollectBuilds{App: appNames[0]} },
	func(d dice) state.Command {
		app, _ := d.s.App(appNames[0])
		return state.EraseBuild{App: app.Name, Content: pick(d, append([]buildid.ID{{}}, app.Builds...)...).Content()}
	},
	func(d dice) state.Command {
		op := favouring(d, append(slices.Collect(d.s.Operations()), queue.Operation{}), queue.Operation.Started)
		return state.EndOperation{ID: op.ID, State: pick(d, queue.Done, queue.AwaitingHealth, queue.Failed, queue.Cancelled, queue.Waiting), Code: "why", Message: "\xff"}
	},
	onHost(claimed, func(d dice, c *claim.Claim, host ref) state.Command {
		entry := d.entry(c)
		return state.RetryHost{Host: host, Permit: claim.Permit{Build: entry.Build, Attempt: entry.Attempt}, Key: d.fresh}
	}),
	onHost(claimed, func(d dice, c *claim.Claim, host ref) state.Command {
		app := d.appOf(c)
		return evenly(d, []state.Command{
			state.Rollback{App: c.App, ID: d.fresh, Build: app.Rollout.Build, Way: d.way()},
			state.PauseRollout{App: c.App, Paused: d.seldom()},
			state.Pin{Host: host, Content: pick(d, append([]buildid.ID{{}, {}}, app.Builds...)...).Content(), Key: d.fresh},
			state.Enqueue{Host: host, Action: pick(d, queue.Restart, queue.Start, queue.Stop, queue.Destroy), Key: d.fresh, Purge: d.flip(), IfUnused: d.flip()},
		})
	}),
}
