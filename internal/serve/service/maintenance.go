package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/core/upkeep"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

const (
	never = "never"
	// maxJobs bounds one run, since every scan of the queue reads each operation that waits.
	maxJobs = 500
)

// Maintenance implements api.Backend.
func (s *Service) Maintenance(context.Context) (wire.Maintenance, error) {
	return maintenanceView(s.Cluster.State().Maintenance())
}

func maintenanceView(m state.Maintenance) (wire.Maintenance, error) {
	p := m.Policy
	opens, closes, err := p.Window(failpoint.Now())
	view := wire.Maintenance{
		Enabled: p.Enabled, Windows: []string{}, Timezone: p.Zone, Health: string(p.Health), Drift: string(p.Drift),
		Updates: p.Updates, UpdateAfter: spanText(p.UpdateAfter), RestartAfter: never, Concurrency: p.Concurrency,
		RestartBudget: p.Budget, BudgetPeriod: spanText(p.BudgetPeriod), Open: m.Open(), Opens: optional(opens), Closes: optional(closes),
	}
	if p.RestartAfter > 0 {
		view.RestartAfter = spanText(p.RestartAfter)
	}
	for _, w := range p.Windows {
		view.Windows = append(view.Windows, w.String())
	}
	return view, err
}

func spanText(span time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(span.String())
}

// SetMaintenance implements api.Backend.
func (s *Service) SetMaintenance(ctx context.Context, req wire.MaintenanceChange) (_ wire.Maintenance, err error) {
	m := s.Cluster.State().Maintenance()
	m.Policy, err = changedPolicy(m.Policy, req)
	if err != nil {
		return wire.Maintenance{}, err
	}
	m.OpenUntil, err = m.Policy.OpenUntil(failpoint.Now())
	if err != nil {
		return wire.Maintenance{}, err
	}
	m.Revision++
	if _, err := s.catalog(ctx, state.SetMaintenance{Maintenance: m}); err != nil {
		return wire.Maintenance{}, err
	}
	return maintenanceView(m)
}

func changedPolicy(p upkeep.Policy, req wire.MaintenanceChange) (_ upkeep.Policy, err error) {
	span := func(name, text string, old time.Duration) time.Duration {
		if text == "" {
			return old
		}
		parsed, bad := config.ParseDuration(text)
		if bad != nil {
			err = errors.Join(err, fault.New(fault.Invalid, "%s: %w", name, bad))
		}
		return parsed
	}
	if req.RestartAfter == never {
		req.RestartAfter = "0s"
	}
	p.UpdateAfter, p.RestartAfter = span("update_after", req.UpdateAfter, p.UpdateAfter), span("restart_after", req.RestartAfter, p.RestartAfter)
	p.BudgetPeriod = span("budget_period", req.BudgetPeriod, p.BudgetPeriod)
	p.Enabled, p.Updates = *cmp.Or(req.Enabled, &p.Enabled), *cmp.Or(req.Updates, &p.Updates)
	p.Concurrency, p.Budget = *cmp.Or(req.Concurrency, &p.Concurrency), *cmp.Or(req.RestartBudget, &p.Budget)
	p.Zone, p.Health, p.Drift = cmp.Or(req.Timezone, p.Zone), cmp.Or(upkeep.Mode(req.Health), p.Health), cmp.Or(upkeep.Mode(req.Drift), p.Drift)
	if req.Windows != nil {
		p.Windows = nil
		for _, text := range *req.Windows {
			w, bad := upkeep.ParseWindow(text)
			p.Windows, err = append(p.Windows, w), errors.Join(err, bad)
		}
	}
	return p, cmp.Or(err, p.Check())
}

// RunMaintenance implements api.Backend.
func (s *Service) RunMaintenance(ctx context.Context, req wire.MaintenanceRun, detach bool) (jobs wire.MaintenanceJobs, err error) {
	cmd := state.Maintain{Action: map[string]queue.Action{"restart": queue.Restart, "update": queue.Swap}[req.Job], Job: upkeep.ByHand, Key: ident.New()}
	if cmd.Action == "" {
		return jobs, fault.New(fault.Invalid, "the job is restart or update, not %.40q", req.Job)
	}
	claims, err := s.chosen(ctx, req, cmd.Action)
	if err != nil {
		return jobs, err
	}
	now := s.Cluster.State()
	for _, c := range claims {
		if now.Maintainable(c, cmd.Action) {
			cmd.Hosts = append(cmd.Hosts, state.RefOf(c))
		}
	}
	jobs.Left = max(len(cmd.Hosts)-maxJobs, 0)
	if jobs.Left > 0 {
		cmd.Hosts = cmd.Hosts[:maxJobs]
	}
	now, err = s.Cluster.Propose(ctx, cmd)
	if err != nil {
		return jobs, err
	}
	ops := slices.DeleteFunc(slices.Collect(now.Operations()), func(op queue.Operation) bool { return op.Key != cmd.Key })
	now, err = s.Cluster.Await(ctx, func(now *state.State) bool { return refresh(now, ops) || detach })
	if err != nil {
		return jobs, fault.New(fault.Timeout, "the jobs are not over yet, and go on; see: torpor op list")
	}
	decide := now.Decider()
	for _, op := range ops {
		jobs.Operations = append(jobs.Operations, operationView(op, decide))
	}
	return jobs, nil
}

// refresh brings operations up to date, and reports whether each has ended or stands still.
func refresh(now *state.State, ops []queue.Operation) bool {
	decide, still := now.Decider(), true
	for i, op := range ops {
		op, forgotten := now.Operation(op.ID)
		if forgotten != nil {
			continue
		}
		ops[i] = op
		if op.Started() {
			still = false
		} else if op.Live() {
			decision := decide(op)
			still = still && (!decision.Clears() || decision.Blocker != nil && decision.Blocker.Code == queue.Held)
		}
	}
	return still
}

// chosen returns the hosts that a run names. Of an app's, a restart takes those that are awake.
func (s *Service) chosen(ctx context.Context, req wire.MaintenanceRun, action queue.Action) (claims []*claim.Claim, err error) {
	now := s.Cluster.State()
	var apps []state.App
	named, ofApp := len(req.Hosts) > 0, req.App != ""
	switch {
	case named && !ofApp && !req.All:
	case ofApp && !named && !req.All:
		app, err := findApp(ctx, now, req.App)
		apps = append(apps, app)
		if err != nil {
			return nil, err
		}
	case req.All && !named && !ofApp:
		apps = slices.DeleteFunc(slices.Collect(now.Apps()), func(app state.App) bool { return !grantOf(ctx).ReachesApp(app.Name) })
	default:
		return nil, fault.New(fault.Invalid, "give one of hosts, app and all")
	}
	for _, name := range req.Hosts {
		c, err := s.find(ctx, name)
		claims = append(claims, c)
		if err != nil {
			return nil, err
		}
	}
	for _, app := range apps {
		var seen processes
		if action == queue.Restart {
			seen = s.processesOf(ctx, app.Name)
		}
		for c := range now.ClaimsOf(app.Name, "") {
			if action != queue.Restart || seen.running[c.Incarnation].Awake {
				claims = append(claims, c)
			}
		}
	}
	return claims, nil
}
