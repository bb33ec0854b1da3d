package service

import (
	"cmp"
	"context"
	"slices"

	"torpor/actors/host"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/names"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// The attempts of a host, first to last in precedence.
const (
	attemptSettling = "settling"
	attemptRunning  = "running"
	attemptQueued   = "queued"
	attemptDown     = "down"
	attemptFailed   = "failed"
)

func rolloutView(now *state.State, app state.App) wire.Rollout {
	r := app.Rollout
	view := wire.Rollout{
		ID: r.ID, App: names.ShortApp(app.Name), Build: r.Build.Content(), Config: r.Build.Variables(), State: string(r.Phase), Paused: r.Paused,
		Swapped: r.Swapped, Skipped: len(r.Skipped), NewHost: r.NewHost, StartedAt: r.StartedAt,
	}
	if r.Phase == rollout.Failed {
		view.Host, view.Reason, view.Message = r.FailedOn, r.Reason, r.Message
		halt, _ := app.Booked(r.Build)
		view.Variables = halt.Variables
	}
	for _, c := range now.FailedHosts(app) {
		if _, failed := app.FailureOn(c, r.Build); failed {
			view.FailedHosts = append(view.FailedHosts, c.Name)
			if slices.Contains(r.Skipped, c.Incarnation) {
				view.Skipped--
			}
		}
	}
	if build, ok := now.Build(r.Build); ok {
		view.Warnings, view.Tolerate = warningsFor(now, build.Config), build.Config.Rollout.Tolerate
	}
	counts := map[queue.State]*int{queue.Waiting: &view.Queued, queue.Running: &view.Running, queue.AwaitingHealth: &view.Settling}
	for op := range now.Steps(app) {
		if now.Parked(app, op) {
			view.Parked++
		}
		*counts[op.State]++
		if op.Incarnation == r.Canary && r.Phase == rollout.Trying {
			view.Canary = op.Host
		}
	}
	return view
}

// configState reports whether a host has yet to pass with its newest variables, and why it failed with them if it did.
func configState(now *state.State, app state.App, c *claim.Claim) (pending bool, failure string) {
	good, passed := now.Build(c.Good)
	if !passed {
		return false, ""
	}
	stale := !slices.Equal(good.Env, app.Env)
	for _, entry := range app.Book {
		if failed, ok := now.Build(entry.Build); ok && stale && failed.ID.SameContent(good.ID) && slices.Equal(failed.Env, app.Env) {
			failure = entry.Reason
		}
	}
	return stale || c.EnvPending(), cmp.Or(c.EnvError, failure)
}

// processes is what the nodes have said of an app's hosts.
type processes struct {
	running map[string]host.RunningHost // by incarnation
	silent  []string
}

func (s *Service) processesOf(ctx context.Context, app string) processes {
	hosts, silent := s.Actors.Running(ctx, app)
	found := processes{running: map[string]host.RunningHost{}, silent: silent}
	for _, h := range hosts {
		found.running[h.Host.Incarnation] = h
	}
	return found
}

// Report implements api.Backend.
func (s *Service) Report(ctx context.Context, spelling string) (wire.Report, error) {
	app, err := findDeployed(ctx, s.Cluster.State(), spelling)
	if err != nil {
		return wire.Report{}, err
	}
	seen := s.processesOf(ctx, app.Name)
	now := s.Cluster.State()
	app, err = now.App(app.Name)
	if err != nil {
		return wire.Report{}, err
	}
	report := wire.Report{Rollout: rolloutView(now, app), Halt: haltView(now, app), Book: bookView(now, app), Hosts: make([]wire.HostReport, 0, now.HostCountOf(app.Name))}
	report.Rollout.Message = ""
	report.Advice = adviceView(now, app, flaggedByApp(now)[app.Name])
	counts := map[string]*int{attemptQueued: &report.Queued, attemptRunning: &report.Running, attemptSettling: &report.Settling}
	for c := range now.ClaimsOf(app.Name, "") {
		line := hostReport(now, app, c, seen)
		if count := counts[line.Attempt]; count != nil {
			*count++
		} else if line.Untried {
			report.Untried++
		}
		report.Hosts = append(report.Hosts, line)
	}
	return report, nil
}

func hostReport(now *state.State, app state.App, c *claim.Claim, seen processes) wire.HostReport {
	process, runs := seen.running[c.Incarnation]
	wanted, start := app.Wanted(c), now.Start(c, true)
	line := wire.HostReport{
		Name: c.Name, Account: names.AccountOf(c.App), App: names.ShortApp(c.App), Installed: wanted.Content(), Good: c.Good.Content(),
		Awake: process.Awake, Transient: runs && !process.Awake || slices.Contains(seen.silent, c.Holder.Node),
		HeldBy: c.BoundTo.Content(), Pinned: !c.Pin.IsZero(), Hold: string(c.Hold),
	}
	_, line.Beta = app.Beta.Member(c.Incarnation)
	line.ConfigPending, line.ConfigError = configState(now, app, c)
	var serving buildid.ID
	if process.Awake {
		serving = process.Build.Build
		line.Serving = serving.Content()
	}
	var swap queue.Operation
	for _, op := range now.OperationsOn(c) {
		comesFirst := swap.ID == 0 || op.Started() || !swap.Started() && op.Before(swap)
		if op.Action == queue.Swap && comesFirst {
			swap = op
		}
	}
	_, failedHere := app.FailureOn(c, wanted)
	attempted := wanted
	if c.Trial != nil {
		attempted = c.Trial.Build
	}
	canary := swap.Started() && app.Rollout.Phase == rollout.Trying && app.Rollout.Canary == c.Incarnation
	switch {
	case canary, c.Trial.Admitted() && runs:
		line.Attempt = attemptSettling
	case swap.Started(), c.Trial != nil && !c.Trial.Admitted():
		line.Attempt = attemptRunning
	case swap.Live():
		line.Attempt, attempted = attemptQueued, cmp.Or(c.Pin, app.Aim(swap), wanted)
	case serving == wanted:
	case start.Withheld && !runs:
		line.Attempt, attempted = attemptDown, start.Build.ID
	case failedHere && app.Blocks(c, wanted):
		line.Attempt = attemptFailed
	case app.Blocks(c, wanted):
		line.Halted = true
	}
	if line.Attempt != "" {
		line.AttemptBuild = attempted.Content()
	}
	entry, bears := app.FailureOn(c, attempted)
	if !c.BoundTo.IsZero() || line.Attempt == attemptDown {
		entry, bears = app.EntryAgainst(c, cmp.Or(c.BoundTo, attempted))
	}
	if bears && c.Good != entry.Build {
		line.AttemptNumber, line.Reason = entry.Attempt, entry.Reason
	}
	noAttempt := line.Attempt == "" && !runs && !line.Transient
	line.Untried = noAttempt && c.BoundTo.IsZero() && c.Good != wanted
	return line
}

func warningsFor(now *state.State, cfg config.Config) []string {
	var warnings []string
	warn := func(applies bool, text string) {
		if applies {
			warnings = append(warnings, text)
		}
	}
	for node := range now.Nodes() {
		warn(cfg.Limits.Memory > 0 && node.Is(state.Worker) && !node.Profile.MemoryLimit,
			"[limits] memory is enforced only by measuring, so a host can exceed it briefly: node "+node.Name+" has no cgroup v2 memory controller")
	}
	warn(cfg.Freeze >= cfg.Idle && !cfg.AlwaysOn(), "freeze has no effect, because it is not shorter than idle")
	warn(cfg.Hibernate >= cfg.Idle && !cfg.AlwaysOn(), "hibernate has no effect, because it is not shorter than idle")
	return warnings
}
