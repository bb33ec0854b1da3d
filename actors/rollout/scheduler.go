// Package rollout runs one scheduler actor, on the leader, for each app that
// has a deploy under way. A scheduler messages host actors and shares no lock
// with them.
package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"torpor/actors/host"
	"torpor/actors/internal/supervise"
	"torpor/cluster"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	plan "torpor/internal/core/rollout"
	"torpor/internal/core/state"
)

// catalogPatience is how long a rollout waits for the stores to hear of its build.
const catalogPatience = 5 * time.Second

// Spawn returns the function that starts and retires schedulers as the state
// changes. All of them stop when ctx ends.
func Spawn(ctx context.Context, supervisor *supervise.Supervisor, node *cluster.Node, hosts *host.Router) func(cluster.Changes) {
	type running struct {
		ref  supervise.Ref[supervise.Signal]
		stop context.CancelFunc
	}
	schedulers := map[string]running{}
	return func(cluster.Changes) {
		wanted := node.State().RollingOut()
		for name := range wanted {
			if known, ok := schedulers[name]; ok {
				known.ref.Send(supervise.Nudge)
				continue
			}
			alive, stop := context.WithCancel(ctx)
			own := &scheduler{app: name, cluster: node, hosts: hosts}
			schedulers[name] = running{supervise.SpawnWorker(alive, supervisor, name, own.due), stop}
		}
		for name, known := range schedulers {
			if !wanted[name] {
				known.stop()
				delete(schedulers, name)
			}
		}
	}
}

type scheduler struct {
	app     string
	cluster *cluster.Node
	hosts   *host.Router
	// skipped holds the incarnations that could not take the rollout skippedIn.
	// Only one round runs at a time, and it alone uses them.
	skipped   map[string]bool
	skippedIn string
}

func (s *scheduler) due() []supervise.Job {
	if !s.cluster.State().RollingOut()[s.app] {
		return nil
	}
	return []supervise.Job{{Key: "roll out " + s.app, Do: s.round}}
}

// round finishes the swaps that have begun, or else begins the next ones.
func (s *scheduler) round(ctx context.Context) error {
	now := s.cluster.State()
	app, err := now.App(s.app)
	if err != nil {
		return err
	}
	if s.skippedIn != app.Rollout.ID {
		s.skipped, s.skippedIn = map[string]bool{}, app.Rollout.ID
	}
	if begun := slices.Collect(now.Swapping(s.app)); len(begun) > 0 || !app.Rollout.Active() {
		return s.swapAll(ctx, begun)
	}
	if now.AwaitsNewHost(app) {
		_, err := s.cluster.Await(ctx, func(now *state.State) bool { return !now.AwaitsNewHost(app) })
		return err
	}
	running, err := s.running(ctx)
	if err != nil {
		return err
	}
	build, _ := now.Build(app.Rollout.Build)
	next := app.Rollout.Next(running, now.ClaimsOf(s.app, ""), s.skipped, build.Config.Rollout.Concurrency)
	if len(next) == 0 {
		// A deploy that is done survives the loss of every node.
		waiting, cancel := context.WithTimeout(ctx, catalogPatience)
		defer cancel()
		_, _ = s.cluster.Await(waiting, func(later *state.State) bool { return later.Cataloged(now.Meta().Revision) }) // a store outage does not fail it
		_, err := s.cluster.Propose(ctx, state.FinishRollout{App: s.app, Rollout: app.Rollout.ID, From: app.Rollout.Phase})
		return err
	}
	for _, c := range next {
		_, err := s.cluster.Propose(ctx, state.BeginSwap{Host: state.RefOf(c), Rollout: app.Rollout.ID})
		if fault.CodeOf(err) == fault.NoQuorum {
			return err
		}
		if err != nil {
			s.skipped[c.Incarnation] = true
		}
	}
	return nil
}

func (s *scheduler) running(ctx context.Context) ([]plan.Running, error) {
	builds, err := s.hosts.Running(ctx, s.app)
	now := s.cluster.State()
	var running []plan.Running
	for _, host := range builds {
		if c, err := now.Find(host.Host); err == nil {
			running = append(running, plan.Running{Claim: c, Build: host.Build})
		}
	}
	slices.SortFunc(running, func(a, b plan.Running) int { return strings.Compare(a.Claim.Name, b.Claim.Name) })
	return running, err
}

func (s *scheduler) swapAll(ctx context.Context, claims []*claim.Claim) error {
	outcomes, failures := make([]plan.Outcome, len(claims)), make([]error, len(claims))
	var swapping sync.WaitGroup
	for i, c := range claims {
		swapping.Go(func() { outcomes[i], failures[i] = s.swap(ctx, c) })
	}
	swapping.Wait()
	for i, c := range claims {
		if outcomes[i] == plan.Skipped {
			s.skipped[c.Incarnation] = true
		}
	}
	return errors.Join(failures...)
}

func (s *scheduler) swap(ctx context.Context, c *claim.Claim) (plan.Outcome, error) {
	swap := c.Transition.(claim.Swapping)
	err := s.hosts.Ask(ctx, state.RefOf(c), lifecycle.Asked{Goal: lifecycle.Swap, Build: swap.Build}, false)
	result := plan.Result{Outcome: plan.Passed}
	switch failure, broke := errors.AsType[lifecycle.Failure](err); {
	case broke:
		result = plan.Result{Outcome: plan.Broke, Reason: string(failure.Reason), Message: failure.Message}
	case fault.CodeOf(err) == fault.StopUnproven:
		result = plan.Result{Outcome: plan.Broke, Reason: string(fault.StopUnproven), Message: err.Error()}
	case fault.CodeOf(err) == fault.Stopped:
		result.Outcome = plan.Skipped
	case err != nil:
		return "", err
	}
	_, err = s.cluster.Propose(ctx, state.EndSwap{Host: state.RefOf(c), Rollout: swap.ID, Result: result})
	return result.Outcome, err
}
