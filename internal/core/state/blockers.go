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

// runningSteps counts each app's swaps that have not reached their probe.
func (s *State) runningSteps() map[string]int {
	running := map[string]int{}
	for op := range s.LiveOperations() {
		if op.Action == queue.Rebuild && op.State == queue.Running {
			running[op.App]++
		}
	}
	return running
}

// Decider returns the function that judges waiting operations in this state.
func (s *State) Decider() func(queue.Operation) queue.Decision {
	running := s.runningSteps()
	return func(op queue.Operation) queue.Decision { return s.decide(op, running) }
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

func (s *State) decide(op queue.Operation, running map[string]int) queue.Decision {
	c, err := s.Find(HostRef{Name: op.Host, Incarnation: op.Incarnation})
	if err != nil {
		return queue.Decision{Cancel: "the host was deleted"}
	}
	app, _ := s.apps.get(c.App)
	facts := queue.Facts{Stopped: c.Stopped, Limit: s.limit(op, app, c, running[app.Name])}
	// One that is about to be cancelled is in nobody's way.
	facts.Others = slices.DeleteFunc(s.OperationsOn(c), func(other queue.Operation) bool {
		return other.ID == op.ID || other.State == queue.Waiting && len(other.Sources) > 0 && !app.vote(other.Sources[0], c).Wants
	})
	for _, source := range op.Sources {
		facts.Votes = append(facts.Votes, app.vote(source, c))
	}
	return queue.Decide(op, facts)
}

func (a App) blocker(code string, clears bool, format string, args ...any) *queue.Blocker {
	short := names.ShortApp(a.Name)
	return &queue.Blocker{
		Code: code, Message: fmt.Sprintf(format, args...), Clears: clears,
		Label: "rollout of " + short, Link: "/v1/apps/" + url.PathEscape(short) + "/rollout",
	}
}

func (a App) vote(source queue.Source, c *claim.Claim) queue.Vote {
	open := !c.Stopped && !c.Fence.Held() && !c.Leaving() && c.Pin == ""
	vote := queue.Vote{Source: source, Wants: source == a.campaign() && a.Rollout.Spreading() && open}
	if vote.Wants && a.Rollout.Paused {
		vote.Hold = a.blocker(queue.Held, false, "the rollout is paused; see: torpor rollout resume %s", names.ShortApp(a.Name))
	}
	return vote
}

func (s *State) limit(op queue.Operation, app App, c *claim.Claim, running int) *queue.Blocker {
	if c.Transition != nil && (op.Action == queue.Rebuild || op.Action == queue.Destroy && !c.Leaving()) {
		return &queue.Blocker{
			Code: queue.Transition, Message: fmt.Sprintf("the host is %s", c.Transition.Kind()), Clears: true,
			Label: c.Name, Link: "/v1/hosts/" + c.Name,
		}
	}
	if !op.From(app.campaign()) {
		return nil
	}
	r := app.Rollout
	build, _ := s.Build(r.Build)
	switch {
	case r.Phase == rollout.Trying && r.Canary != c.Incarnation:
		return app.blocker(queue.Canary, true, "the canary goes first, and must stay healthy for %s", build.Config.Rollout.Settle)
	case r.Phase == rollout.Swapping && running >= max(build.Config.Rollout.Concurrency, 1):
		return app.blocker(queue.Concurrency, true, "%d hosts are swapping, which is the rollout's limit", running)
	}
	return nil
}
