package service

import (
	"context"
	"slices"

	"torpor/actors/host"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// countedStates lacks stored: only a sleeper's record tells it from asleep, and a census reads no sound sleeper's.
var countedStates = []string{
	"creating", "restoring", "asleep", "waking", "awake", "frozen", "working", "stopping", "down", "deleting", host.Unreachable,
}

// census tells every host's state and problem, at the cost of one call to each node.
type census struct {
	now     *state.State
	silent  []string
	told    map[string]*host.CountedHost // by name
	wakes   []host.TimedWake
	suspect func(*claim.Claim) bool
}

func (s *Service) census(ctx context.Context, now *state.State) census {
	found, silent := s.Actors.Census(ctx)
	taken := census{now: now, silent: silent, told: map[string]*host.CountedHost{}, wakes: found.Wakes, suspect: now.Suspects()}
	for i, counted := range found.Hosts {
		taken.told[counted.Host.Name] = &found.Hosts[i]
	}
	return taken
}

func (t census) condition(c *claim.Claim) (state, problem string) {
	seen := host.Description{State: string(lifecycle.Asleep), Data: host.DataStatus{Healthy: true}}
	switch told := t.told[c.Name]; {
	case told != nil && told.Host.Incarnation == c.Incarnation:
		seen = told.Description
	case slices.Contains(t.silent, c.Holder.Node):
		seen.State = host.Unreachable
	case t.suspect(c):
		// Only these can be barred, and to ask that of every sleeper would take far longer.
		bar, _ := t.now.Bar(c)
		status := lifecycle.Describe(lifecycle.Record{}, lifecycle.Plan{Bar: bar, Withheld: t.now.Start(c, true).Withheld})
		seen.State, seen.Reason = status.State, status.Reason
	}
	seen.Data.Local = true // so that stored counts as asleep
	return stateOf(c, seen), problemOf(c, seen)
}

// conditionFilter asks no node unless the query names a state or a problem.
func (s *Service) conditionFilter(ctx context.Context, now *state.State, query wire.HostQuery) func(*claim.Claim) bool {
	if query.State == "" && query.Problem == "" {
		return func(*claim.Claim) bool { return true }
	}
	taken := s.census(ctx, now)
	return func(c *claim.Claim) bool {
		state, problem := taken.condition(c)
		hasProblem := query.Problem == problem || query.Problem == wire.AnyProblem && problem != ""
		return (query.State == "" || query.State == state) && (query.Problem == "" || hasProblem)
	}
}
