package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"torpor/actors/host"
	"torpor/actors/router"
	"torpor/internal/core/access"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/names"
	"torpor/internal/core/pressure"
	"torpor/internal/core/state"
	"torpor/internal/core/timeline"
	"torpor/internal/node/hostdata"
	"torpor/internal/serve/wire"
)

func (s *Service) view(ctx context.Context, c *claim.Claim) wire.Host {
	return s.views(ctx, []*claim.Claim{newest(s.Cluster.State(), c)})[0]
}

func newest(now *state.State, c *claim.Claim) *claim.Claim {
	if newer, err := now.Find(state.RefOf(c)); err == nil {
		return newer
	}
	return c
}

func (s *Service) views(ctx context.Context, claims []*claim.Claim) []wire.Host {
	described := s.Actors.Describe(ctx, claims...)
	views := make([]wire.Host, len(claims))
	for i, c := range claims {
		views[i] = s.viewAs(ctx, c, described[i])
	}
	return views
}

// viewAs gives the caller what it may see of a description.
func (s *Service) viewAs(ctx context.Context, c *claim.Claim, seen host.Description) wire.Host {
	now := s.Cluster.State()
	view := hostView(now, newest(now, c), seen)
	if grant := grantOf(ctx); grant.May(access.Inspect) != nil {
		return limitedHost(view, grant)
	}
	return view
}

func hostView(now *state.State, c *claim.Claim, status host.Description) wire.Host {
	account, _ := names.SplitApp(c.App)
	view := wire.Host{
		Labels: c.Labels.Map(), Settings: settingsView(c.Overrides()),
		Name: c.Name, Aliases: c.Aliases, Account: account, App: names.ShortApp(c.App), Incarnation: c.Incarnation,
		Node: c.Holder.Node, Region: c.Region, Epoch: c.Source.Epoch, State: stateOf(c, status), Reason: status.Reason, Problem: problemOf(now, c, status),
		GoodBuild: c.Good.Content(), HeldBy: c.BoundTo.Content(), Pinned: c.Pin.Content(), Hold: string(c.Hold),
		GivenUp: c.GivenUp, Stopped: c.Stopped, Fenced: c.Fence.Raised(), StopUncertain: status.Uncertain,
		PID: status.PID, InFlight: status.InFlight, Waiting: status.Waiting, Replication: replicationView(status.Data), CreatedAt: c.CreatedAt,
	}
	if installed, ok := now.Installed(c); ok {
		view.Build = cmp.Or(status.Running.Build, installed.ID).Content()
		view.Limits = settingsView(config.Settings{Limits: c.Overrides().Over(installed.Config).Limits}).Limits
	}
	next := now.Start(c, true)
	view.AlwaysOn, view.Actions = isAlwaysOn(c, next), actionsOf(now, c, next, view.State)
	app, _ := now.App(c.App)
	view.ConfigPending, view.ConfigError = configState(now, app, c)
	if c.Transition != nil {
		view.Transition = c.Transition.Kind()
	}
	if move, ok := c.Transition.(claim.Moving); ok {
		view.Phase, view.Target = string(move.Phase), move.To.Node
	}
	if standby, usable := now.Standby(c); usable {
		view.Standby = standby.Name
	}
	for _, duty := range c.Duties {
		view.Duties = append(view.Duties, wire.Duty{Kind: string(duty.Kind), Node: duty.Node, Region: duty.Region})
	}
	for _, lost := range c.Lost {
		view.Lost = append(view.Lost, lost.Node)
	}
	if view.Fenced {
		view.Fence = &wire.Fence{Generation: c.Fence.Generation, Owner: c.Fence.Owner}
	}
	if f := status.Failure; f.Reason != "" {
		view.LastFailure = &wire.Failure{Reason: string(f.Reason), Message: f.Message, Build: f.Build.Build.Content(), At: f.At.UTC()}
	}
	return view
}

// optional leaves a time that is not set out of the JSON.
func optional(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

func stateOf(c *claim.Claim, status host.Description) string {
	switch _, creating := c.Transition.(claim.Creating); {
	case c.Leaving():
		return "deleting"
	case creating:
		return "creating"
	case status.Data.Transfer != nil && status.Data.Transfer.Action == hostdata.Restoring:
		return "restoring"
	case status.State == string(lifecycle.Asleep) && c.Source.Epoch > 0 && !status.Data.Local:
		return "stored"
	}
	return status.State
}

const (
	problemHeld   = "held"
	problemConfig = "config-error"
)

func problemWords() []string {
	words := []string{
		wire.AnyProblem, router.Unreachable, problemHeld, problemConfig, lifecycle.HeldDown, string(lifecycle.NoBuild), string(lifecycle.Exhausted),
		string(fault.StopUnproven), "waiting-for-room", timeline.Crashing, wire.RolloutHalted, wire.BuildFailed, pressure.ProcessLimit, pressure.CPULimit,
	}
	for _, reason := range lifecycle.Reasons() {
		words = append(words, string(reason))
	}
	return words
}

func problemOf(now *state.State, c *claim.Claim, status host.Description) string {
	denial := lifecycle.Denial(status.Reason)
	intended := []lifecycle.Denial{lifecycle.Stopped, lifecycle.Fenced, lifecycle.Elsewhere, lifecycle.ShuttingDown}
	switch {
	case status.State == router.Unreachable:
		return router.Unreachable
	case c.Leaving():
		return ""
	case status.Crashing && status.Reason == string(lifecycle.Crashed):
		// The pause before a restart is part of the same problem.
		return timeline.Crashing
	case denial != "" && !slices.Contains(intended, denial):
		return status.Reason
	case denial == "" && status.Lingering() != "":
		return status.Lingering()
	case !status.Data.Healthy:
		return string(lifecycle.NotSaved)
	case !c.BoundTo.IsZero():
		return problemHeld
	case c.EnvError != "":
		return problemConfig
	}
	app, _ := now.App(c.App)
	if problem := rolloutProblemOf(app, c); problem != "" || denial != "" {
		return problem
	}
	return status.AtLimit
}

func replicationView(data host.DataStatus) wire.Replication {
	view := wire.Replication{Healthy: data.Healthy, LagSeconds: data.Lag.Seconds(), Problems: data.Problems, Slow: data.Slow, Error: data.Error}
	if data.Position.Epoch > 0 {
		view.Point = data.Position.String()
	}
	if t := data.Transfer; t != nil {
		view.Transfer = &wire.Transfer{Action: t.Action, Done: t.Done, Total: t.Total}
	}
	return view
}
