package state

import (
	"fmt"
	"net/url"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/names"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
)

// load counts the operations under a limit on concurrency: each app's swaps
// that have not reached their probe, and all maintenance jobs that have begun.
type load struct {
	swaps map[string]int
	jobs  int
}

func (l *load) add(op queue.Operation) {
	if op.Action == queue.Swap && op.State == queue.Running {
		l.swaps[op.App]++
	}
	if op.Asked(queue.Maintenance) && op.Started() {
		l.jobs++
	}
}

func (s *State) load() *load {
	l := &load{swaps: map[string]int{}}
	for op := range s.LiveOperations() {
		l.add(op)
	}
	return l
}

// Decider returns the function that judges waiting operations in this state.
func (s *State) Decider() func(queue.Operation) queue.Decision {
	l := s.load()
	return func(op queue.Operation) queue.Decision { return s.decide(op, l) }
}

// Due reports whether Advance has anything to do.
func (s *State) Due() bool {
	decide := s.Decider()
	for op := range s.LiveOperations() {
		if op.State == queue.Waiting && decide(op).Blocker == nil {
			return true
		}
	}
	return false
}

func (s *State) decide(op queue.Operation, l *load) queue.Decision {
	c, err := s.Find(HostOf(op))
	if err != nil {
		return queue.Decision{Cancel: "the host was deleted"}
	}
	app, _ := s.apps.get(c.App)
	var host []queue.Case
	for _, live := range s.OperationsOn(c) {
		host = append(host, queue.Case{Operation: live, Facts: s.facts(live, app, c, l)})
	}
	return queue.Decide(op.ID, host)
}

func (s *State) facts(op queue.Operation, app App, c *claim.Claim, l *load) queue.Facts {
	facts := queue.Facts{Stopped: c.Stopped, Limit: s.limit(op, app, c, l)}
	for _, source := range op.Sources {
		facts.Votes = append(facts.Votes, s.vote(source, op, app, c))
	}
	if node, _ := s.Node(c.Holder.Node); op.Code == queue.Capacity && s.Crowded(c) {
		facts.Capacity = &queue.Blocker{
			Code: queue.Capacity, Clears: true, Label: "node " + node.Name, Link: "/v1/nodes",
			Message: fmt.Sprintf("node %s is at --max-awake or --max-memory, and none of its hosts is idle", node.Name),
		}
	}
	if _, member := app.Beta.Member(c.Incarnation); member {
		facts.Beta = app.betaBlocker(queue.BetaWork, false, "the host is in a beta, until that is promoted or cancelled")
	}
	unplanned := app.Rollout.Spreading() && !app.Rollout.Planned
	needsSwap := c.TakesBuilds() && !c.Base().IsZero() && c.Base() != app.Rollout.Build
	if unplanned && needsSwap && !s.HasStep(app, c) {
		facts.Rollout = app.blocker(queue.RolloutWork, !app.Rollout.Paused, "a rollout has yet to queue its step on the host")
	}
	return facts
}

// Crowded reports whether a host's node could wake no more hosts, at its last renewal.
func (s *State) Crowded(c *claim.Claim) bool {
	node, _ := s.Node(c.Holder.Node)
	return node.Pulse.Full && s.IsUp(node)
}

func (a App) blocker(code string, clears bool, format string, args ...any) *queue.Blocker {
	return a.linked("rollout", queue.Blocker{Code: code, Clears: clears, Message: fmt.Sprintf(format, args...)})
}

func (a App) betaBlocker(code string, clears bool, format string, args ...any) *queue.Blocker {
	return a.linked("beta", queue.Blocker{Code: code, Clears: clears, Message: fmt.Sprintf(format, args...)})
}

func (a App) linked(to string, b queue.Blocker) *queue.Blocker {
	short := names.ShortApp(a.Name)
	b.Label, b.Link = to+" of "+short, "/v1/apps/"+url.PathEscape(short)+"/"+to
	return &b
}

func policyBlocker(code string, clears bool, message string) *queue.Blocker {
	return &queue.Blocker{Code: code, Clears: clears, Message: message, Label: "maintenance policy", Link: "/v1/maintenance"}
}

func hostBlocker(c *claim.Claim, code, message string) *queue.Blocker {
	return &queue.Blocker{Code: code, Clears: true, Message: message, Label: c.Name, Link: "/v1/hosts/" + c.Name}
}

func (s *State) limit(op queue.Operation, app App, c *claim.Claim, l *load) *queue.Blocker {
	planned := op.Action == queue.Swap || len(op.Sources) > 0
	h, _ := app.Beta.Member(c.Incarnation)
	switch {
	case c.Transition != nil && (planned || op.Action == queue.Destroy && !c.Leaving()):
		return hostBlocker(c, queue.Transition, "the host is "+c.Transition.Kind())
	case c.Return != "" && planned:
		return hostBlocker(c, queue.Transition, "the host is going back from a build that was withdrawn")
	case h.Operation == op.ID && !h.Empty:
		return hostBlocker(c, queue.AwaitingEmpty, "a beta's host swaps once it has no request or stream in flight")
	case op.From(app.rolloutSource()):
		return s.rolloutLimit(app, c, l.swaps[app.Name])
	case op.Asked(queue.Maintenance) && !op.Asked(queue.Watchdog) && l.jobs >= s.Maintenance().Policy.Concurrency:
		return policyBlocker(queue.Concurrency, true, fmt.Sprintf("%d maintenance jobs are running, which is the limit", l.jobs))
	}
	return nil
}

func (s *State) rolloutLimit(app App, c *claim.Claim, running int) *queue.Blocker {
	r := app.Rollout
	build, _ := s.Build(r.Build)
	switch {
	case r.Phase == rollout.Trying && r.Canary != c.Incarnation:
		return app.blocker(queue.Canary, true, "the canary goes first, and must stay healthy for %s", build.Config.Rollout.Settle)
	case slices.Contains([]rollout.Phase{rollout.Swapping, rollout.Done}, r.Phase) && running >= max(build.Config.Rollout.Concurrency, 1):
		return app.blocker(queue.Concurrency, true, "%d hosts are swapping, which is the rollout's limit", running)
	}
	return nil
}
