package service

import (
	"cmp"
	"context"
	"maps"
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

// Summary implements api.Backend. It counts each cohort as its node's usual hosts, and then corrects that by the exceptions.
func (s *Service) Summary(ctx context.Context) (wire.Summary, error) {
	now, grant := s.Cluster.State(), grantOf(ctx)
	taken := s.census(ctx, now)
	summary := wire.Summary{Time: time.Now().UTC(), Quorum: s.Cluster.Leader() != "", States: map[string]int{}, Wakes: latestWakes(taken.wakes, grant)}
	apps, problems := map[string]wire.AppSummary{}, map[string]int{}
	closed := map[string]int{}
	var halted []string
	for app := range now.Apps() {
		if grant.ReachesApp(app.Name) {
			view := wire.AppSummary{Name: names.ShortApp(app.Name), Hosts: now.HostCountOf(app.Name), States: map[string]int{}, Builds: map[string]int{}}
			view.Problem = appProblemOf(now, app)
			if view.Problem == wire.RolloutHalted {
				halted = append(halted, view.Name)
			}
			apps[app.Name], summary.Apps, summary.Hosts = view, append(summary.Apps, view), summary.Hosts+view.Hosts
		}
	}
	nodes := statesByNode{}
	count := func(app, node string, is condition, hosts int) {
		if view, reached := apps[app]; reached {
			add(view.States, is.state, hosts)
			add(summary.States, is.state, hosts)
			nodes.add(node, is.state, hosts)
			add(problems, is.problem, hosts)
			if is.closed() {
				closed[view.Name] += hosts
				summary.Closed += hosts
			}
		}
	}
	for cohort := range now.Cohorts() {
		if view, reached := apps[cohort.App]; reached {
			add(view.Builds, cohort.Good.Content(), cohort.Hosts)
		}
		count(cohort.App, cohort.Node, taken.usual(cohort.Node), cohort.Hosts)
	}
	for c, is := range taken.exceptions {
		count(c.App, c.Holder.Node, taken.usual(c.Holder.Node), -1)
		count(c.App, c.Holder.Node, is, 1)
	}
	summary.Nodes = nodes.views()
	for i, app := range summary.Apps {
		summary.Apps[i].Closed = closed[app.Name]
	}
	if len(halted) > 0 {
		problems[wire.RolloutHalted] += 0
	}
	for problem, hosts := range problems {
		view := wire.Problem{Problem: problem, Hosts: hosts, Examples: taken.examples(now, grant, problem)}
		if problem == wire.RolloutHalted {
			view.Apps = halted
		}
		summary.Problems = append(summary.Problems, view)
	}
	slices.SortFunc(summary.Problems, func(a, b wire.Problem) int {
		return cmp.Or(cmp.Compare(b.Hosts, a.Hosts), cmp.Compare(a.Problem, b.Problem))
	})
	return summary, nil
}

// add keeps no count of zero, and none for the empty key.
func add(counts map[string]int, key string, by int) {
	counts[key] += by
	if counts[key] == 0 || key == "" {
		delete(counts, key)
	}
}

func (t census) examples(now *state.State, grant access.Grant, problem string) (hosts []string) {
	has := func(is condition) bool { return is.problem == problem }
	for c := range t.candidates(now, "", has) {
		if has(t.of(c)) && grant.ReachesApp(c.App) {
			hosts = append(hosts, c.Name)
			if len(hosts) == problemExamples {
				break
			}
		}
	}
	return hosts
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

// statesByNode counts each node's hosts by state.
type statesByNode map[string]map[string]int

func (n statesByNode) add(node, state string, hosts int) {
	if node == "" {
		return
	}
	if n[node] == nil {
		n[node] = map[string]int{}
	}
	add(n[node], state, hosts)
}

func (n statesByNode) views() (views []wire.NodeSummary) {
	for _, name := range slices.Sorted(maps.Keys(n)) {
		views = append(views, wire.NodeSummary{Name: name, States: n[name]})
	}
	return views
}
