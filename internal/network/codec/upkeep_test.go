package codec

import (
	"slices"
	"time"

	"torpor/internal/core/beta"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/core/upkeep"
)

// betaStep is what an operator, or the scheduler of a host's app, would propose to take a beta further.
func betaStep(d dice, c *claim.Claim, host ref) state.Command {
	b := d.appOf(c).Beta
	if !b.Live() {
		build := deploy("", c.App, pick(d, 5, 6, 2), ref{}).(state.Deploy).Build
		return state.StartBeta{ID: d.fresh, Build: build, Hosts: []ref{host}, Plan: pick(d, beta.Plan{}, beta.Plan{Soak: 1, Test: "true"})}
	}
	switch h := b.Hosts[0]; {
	case b.Paused:
		return state.PauseBeta{App: c.App, Beta: b.ID}
	case b.Phase == beta.Ready:
		return state.PromoteBeta{App: c.App, Beta: b.ID, ID: d.fresh}
	case !h.Empty:
		return state.NoteEmpty{App: c.App, Beta: b.ID, Incarnation: h.Incarnation}
	case h.Stage == beta.AwaitingEmpty:
		return state.Advance{}
	case h.Stage != beta.Serving:
		return state.EndOperation{ID: h.Operation, State: queue.Done}
	}
	return state.JudgeBeta{App: c.App, Beta: b.ID}
}

// windowEnd is long past or far ahead, since a repeat comes an hour later and must find the same window.
func (d dice) windowEnd() time.Time {
	return pick(d, time.Time{}, noon.AddDate(1, 0, 0), noon.AddDate(-1, 0, 0))
}

var upkeepDraws = []draw{
	onHost(claimed, betaStep),
	onHost(claimed, betaStep),
	onHost(claimed, betaStep),
	onHost(claimed, betaStep),
	onHost(claimed, func(d dice, c *claim.Claim, _ ref) state.Command {
		id := mostly(d, d.appOf(c).Beta.ID, "other")
		return evenly(d, []state.Command{
			state.PauseBeta{App: c.App, Beta: id, Paused: true}, state.CancelBeta{App: c.App, Beta: id, Way: d.way()},
			state.JudgeBeta{App: c.App, Beta: id, Host: c.Name, Reason: pick(d, "exited", ""), Message: "\xff"},
			state.PromoteBeta{App: c.App, Beta: id, ID: d.fresh},
		})
	}),
	onHost(claimed, func(d dice, c *claim.Claim, host ref) state.Command {
		if c.Hold == "" {
			return state.HoldHost{Host: host, Hold: pick(d, claim.Once, claim.EveryRollout, "other")}
		}
		return state.ReleaseHost{Host: host, ForGood: d.flip(), Key: d.fresh}
	}),
	func(d dice) state.Command {
		m := d.s.Maintenance()
		m.OpenUntil = d.windowEnd()
		if d.flip() {
			return state.NoteWindow{Revision: mostly(d, m.Revision, 99), OpenUntil: m.OpenUntil}
		}
		m.Revision += mostly[uint64](d, 1, 0)
		m.Policy.Enabled, m.Policy.Health, m.Policy.Budget = d.flip(), pick(d, upkeep.On, upkeep.InWindow, upkeep.Off), pick(d, 1, 0, 3)
		m.Policy.Windows = pick(d, nil, []upkeep.Window{{Days: 1, To: time.Hour}})
		return state.SetMaintenance{Maintenance: m}
	},
	onHost(func(c *claim.Claim) bool { return !c.Good.IsZero() }, func(d dice, c *claim.Claim, host ref) state.Command {
		for _, op := range d.s.OperationsOn(c) {
			if op.Asked(queue.Watchdog) && d.flip() {
				return state.CloseIncident{Operation: op.ID}
			}
		}
		job := state.Maintain{Hosts: []ref{host}, Action: pick(d, queue.Restart, queue.Swap, queue.Stop), Job: pick(d, upkeep.Periodic, upkeep.Update), Key: d.fresh}
		return pick[state.Command](d, state.OpenIncident{Host: host, Kind: pick(d, upkeep.Health, upkeep.Drift)}, job)
	}),
	func(d dice) state.Command {
		if calls := slices.Collect(d.s.ScheduledCalls()); len(calls) > 0 && d.flip() {
			call := evenly(d, calls)
			if c, err := d.s.Find(call.Host); err == nil && d.s.Meta().Index%2 == 0 {
				return state.BeginCall{Call: call, By: c.Holder}
			}
			return state.EndCall{Call: call}
		}
		from := pick(d, append(slices.Collect(d.s.Timetables()), state.Timetable{})...)
		return state.Fire{From: from, Due: from.Last.Add(mostly(d, time.Hour, 0)), Hosts: pick(d, 1, 9, 0)}
	},
}
