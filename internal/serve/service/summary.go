package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"torpor/actors/host"
	"torpor/internal/core/access"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// How many hosts a summary names for each problem, and how many wakes it lists.
const (
	problemExamples = 5
	summaryWakes    = 200
)

// Summary implements api.Backend.
func (s *Service) Summary(ctx context.Context) (wire.Summary, error) {
	now, grant := s.Cluster.State(), grantOf(ctx)
	taken := s.census(ctx, now)
	summary := wire.Summary{Time: time.Now().UTC(), Quorum: s.Cluster.Leader() != "", States: map[string]int{}, Wakes: latestWakes(taken.wakes, grant)}
	places := map[string]int{}
	for app := range now.Apps() {
		if grant.ReachesApp(app.Name) {
			places[app.Name] = len(summary.Apps)
			summary.Apps = append(summary.Apps, wire.AppSummary{Name: names.ShortApp(app.Name), States: map[string]int{}, Builds: map[string]int{}})
		}
	}
	for c := range now.Claims("") {
		place, reached := places[c.App]
		if !reached {
			continue
		}
		app := &summary.Apps[place]
		is, problem := taken.condition(c)
		app.Hosts++
		app.States[is]++
		if c.Good != "" {
			app.Builds[state.Folder(c.Good)]++
		}
		if problem != "" {
			summary.Problems = withProblem(summary.Problems, problem, c.Name)
		}
	}
	for _, app := range summary.Apps {
		summary.Hosts += app.Hosts
		for is, hosts := range app.States {
			summary.States[is] += hosts
		}
	}
	slices.SortStableFunc(summary.Problems, func(a, b wire.Problem) int { return cmp.Compare(b.Hosts, a.Hosts) })
	return summary, nil
}

func withProblem(problems []wire.Problem, problem, name string) []wire.Problem {
	i := slices.IndexFunc(problems, func(p wire.Problem) bool { return p.Problem == problem })
	if i < 0 {
		i, problems = len(problems), append(problems, wire.Problem{Problem: problem})
	}
	if problems[i].Hosts++; problems[i].Hosts <= problemExamples {
		problems[i].Examples = append(problems[i].Examples, name)
	}
	return problems
}

func latestWakes(all []host.TimedWake, grant access.Grant) (wakes []wire.Wake) {
	for _, wake := range all {
		if grant.ReachesApp(wake.App) {
			wakes = append(wakes, wire.Wake{Time: wake.At.UTC(), Host: wake.Host, Seconds: wake.Took.Seconds()})
		}
	}
	slices.SortFunc(wakes, func(a, b wire.Wake) int { return b.Time.Compare(a.Time) })
	return wakes[:min(len(wakes), summaryWakes)]
}
