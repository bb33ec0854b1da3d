package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	"torpor/actors/internal/commit"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
)

// catalogTimeout is how long a rollout waits for the stores to hear of its build.
const catalogTimeout = 5 * time.Second

// plan takes the app's rollout one step further, or waits for its hosts.
func (s scheduler) plan(ctx context.Context) error {
	now := s.cluster.State()
	app, err := now.App(s.app)
	switch {
	case err != nil || !app.Rollout.Active() || app.Rollout.Paused:
		return err
	case app.Rollout.Phase == rollout.RollingBack && now.Returns(s.app):
		s.awaitBriefly(ctx, func(later *state.State) bool { return !later.Returns(s.app) })
		return nil
	case app.Rollout.Phase == rollout.RollingBack:
		return s.finish(ctx, app.Rollout)
	}
	return s.planSpread(ctx, app)
}

func (s scheduler) planSpread(ctx context.Context, app state.App) error {
	r := app.Rollout
	failpoint.Pause(ctx, "rollout-"+string(r.Phase), s.app[strings.IndexByte(s.app, '/')+1:])
	running, silent := s.hosts.Running(ctx, s.app)
	now := s.cluster.State()
	var awake []*claim.Claim
	for _, h := range running {
		c, err := now.Find(h.Host)
		if err != nil || h.Build.IsZero() || now.HasStep(app, c) {
			continue
		}
		// A host that a request woke on the build is followed too, until it has passed.
		if r.Phase == rollout.Trying || h.Build.Build != r.Build || c.Trial != nil {
			awake = append(awake, c)
		}
	}
	slices.SortFunc(awake, func(a, b *claim.Claim) int { return strings.Compare(a.Name, b.Name) })
	first, _ := now.Claim(r.First)
	if first != nil && first.App != s.app {
		first = nil
	}
	build, known := now.Build(r.Build)
	risky := func(c *claim.Claim) bool { return known && state.HasOwnRisk(c, build) }
	step := r.Next(first, awake, now.ClaimsOf(s.app, ""), lastResort(now, app), risky)
	// Even an empty plan is committed once, when every node has answered and the canary is chosen.
	firstPlan := !r.Planned && len(silent) == 0 && r.Canary != ""
	if step.Canary != nil || len(step.Swaps) > 0 || firstPlan {
		return s.enqueue(ctx, app, step)
	}
	busy := func(now *state.State) bool {
		app, _ := now.App(s.app)
		_, waits := now.Unfinished(app)
		return waits || now.Returns(s.app)
	}
	if waits := busy(now); waits || len(silent) > 0 {
		s.awaitBriefly(ctx, func(now *state.State) bool { return waits && !busy(now) || s.rolloutChanged(now, r) })
		return nil
	}
	return s.finish(ctx, r)
}

func (s scheduler) rolloutChanged(now *state.State, r rollout.Rollout) bool {
	app, _ := now.App(s.app)
	return app.Rollout.ID != r.ID || app.Rollout.Phase != r.Phase || app.Rollout.Canary != r.Canary
}

func (s scheduler) enqueue(ctx context.Context, app state.App, step rollout.Step) error {
	cmd := state.PlanRollout{App: s.app, Rollout: app.Rollout.ID}
	for _, c := range step.Swaps {
		cmd.Swaps = append(cmd.Swaps, state.RefOf(c))
	}
	if c := step.Canary; c != nil {
		cmd.Canary = state.RefOf(c)
		if !app.Build.IsZero() {
			s.ensureFirstRun(ctx, c)
		}
	}
	return commit.UnlessMoot(ctx, s.cluster, cmd)
}

// ensureFirstRun wakes a host that has never run, on the old build, so that the host has a point to go back to.
func (s scheduler) ensureFirstRun(ctx context.Context, c *claim.Claim) {
	if c.Base().IsZero() {
		_ = s.hosts.Ask(ctx, state.RefOf(c), lifecycle.Asked{Goal: lifecycle.Wake}, false) // if that fails, the new build is its best chance
	}
}

func (s scheduler) finish(ctx context.Context, r rollout.Rollout) error {
	if r.Phase != rollout.Trying {
		if err := collect(ctx, s.cluster, s.app, s.sureTime()); err != nil {
			return err
		}
		// A rollout that is done survives the loss of every node.
		revision := s.cluster.State().Meta().Revision
		waiting, cancel := context.WithTimeout(ctx, catalogTimeout)
		defer cancel()
		_, _ = s.cluster.Await(waiting, func(now *state.State) bool { return now.Cataloged(revision) }) // a store outage does not fail the rollout
	}
	return commit.UnlessMoot(ctx, s.cluster, state.FinishRollout{App: s.app, Rollout: r.ID, From: r.Phase})
}

// lastResort returns the test for a host that is the canary only if no other can be. Where failed hosts are
// tolerated, that takes in those that have failed before, since a canary's failure is not.
func lastResort(now *state.State, app state.App) func(*claim.Claim) bool {
	build, known := now.Build(app.Rollout.Build)
	tolerant := known && build.Config.Rollout.Tolerate > 0
	return func(c *claim.Claim) bool {
		return app.Parks(c) || tolerant && c.Name != app.Rollout.First && app.HasFailed(c)
	}
}
